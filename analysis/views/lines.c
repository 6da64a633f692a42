/* Rankings of source lines: by all their time, and by the time spent on memory. */
#include "analysis/views/line_index.h"
#include "analysis/views/lookup.h"
#include "analysis/views/source_text.h"

/* clang-format off */
#define LINE_COLUMNS                                                                               \
  {"function", "text"}, {"text", "text"}, {"last_line", "hidden"}, {"key", "hidden"},            \
  {"source_key", "hidden"}
/* clang-format on */

static const struct source_range *place_of(const struct view *view, const struct rank *rank) {
  return &view->model->line_index->places[rank->key];
}

static void add_rank_cells(struct view *view, const struct rank *rank) {
  const struct source_range *place = place_of(view, rank);
  const char *name =
      place->line ? view_place(view, place->function, place->line, place->last_line) : "(no line)";
  rank_add_cells(view, rank, name, view->model->functions[place->function].file, place->line);
}

/* A range gets no text: its first line would seem to be the slow one. */
static void add_line_cells(struct view *view, const struct rank *rank) {
  const struct source_range *place = place_of(view, rank);
  const char *text = place->last_line > place->line
                         ? NULL
                         : source_line_trimmed(view, place->function, place->line);
  int64_t function = view_function_id(view, place->function);
  rows_add_string(view->rows, place->line ? view->model->functions[place->function].name : NULL);
  rows_add_string(view->rows, text);
  view_add_known(view, place->last_line);
  if (rank->self.samples)
    add_line_key(view, rank);
  else
    view_add_key(view, "source?function=", function);
  view_add_key(view, "source?function=", function);
}

static void note_missing_source(const struct ranking *ranking) {
  const struct model *model = ranking->model;
  const struct rank *hottest = NULL;
  for (const struct rank *rank = ranking->ranks; rank < ranking->ranks + ranking->count; rank++) {
    const struct model_function *function =
        &model->functions[place_of(ranking->view, rank)->function];
    if (function->file && !function->source &&
        rank->self.weight > (hottest ? hottest->self.weight : 0))
      hottest = rank;
  }
  if (hottest && view_percent(ranking->view, hottest->self.weight) >= 1)
    rows_add_note(ranking->view->rows, "The source of %s is not in the profile.",
                  model->functions[place_of(ranking->view, hottest)->function].file);
}

void show_lines(struct view *view) {
  static const struct column columns[] = {RANK_COLUMNS("percent", "hidden"), LINE_COLUMNS};
  uint32_t function = query_get(&view->query, "function") ? lookup_function(view) : 0;
  struct ranking ranking;
  if (!view_ok(view) || !rank_lines(view, function, &ranking)) return;
  const char *name = view->model->functions[function].name;
  VIEW_BEGIN(view, columns, function ? pool_format(&view->pool, "Lines of %s", name) : "Lines");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    add_rank_cells(view, *rank);
    add_line_cells(view, *rank);
  }
  note_ranges(&ranking);
  note_missing_source(&ranking);
}

static uint32_t place_if_on_memory(const struct ranking *ranking, uint32_t tally) {
  const struct model_tally *known = &ranking->model->tallies[tally];
  const bool *allocates = ranking->context;
  if (known->category != CATEGORY_GC && !allocates[known->stack]) return NO_KEY;
  return line_index_charged(ranking->model, tally);
}

void show_allocations(struct view *view) {
  static const struct column columns[] = {RANK_COLUMNS("hidden", "hidden"),
                                          {"allocating_percent", "percent"},
                                          {"collecting_percent", "percent"},
                                          LINE_COLUMNS};
  struct model *model = view->model;
  const struct line_index *index = line_index_of(model);
  bool *allocates = index ? POOL_ARRAY(&view->pool, bool, model->stack_ids.count) : NULL;
  if (!allocates) return;
  for (uint32_t i = 1; i < model->stack_ids.count; i++)
    allocates[i] =
        allocates[model->callers[i]] || model->codes[model_stack_frame(model, i)->code].allocates;
  struct ranking ranking = {
      .key_count = index->count, .self_key = place_if_on_memory, .context = allocates};
  if (!ranking_count(view, &ranking)) return;
  VIEW_BEGIN(view, columns, "Lines that allocate and collect");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    uint64_t collecting = (*rank)->by_category[CATEGORY_GC];
    add_rank_cells(view, *rank);
    rows_add_double(view->rows, view_percent(view, (*rank)->self.weight - collecting));
    rows_add_double(view->rows, view_percent(view, collecting));
    add_line_cells(view, *rank);
  }
  if (ranking.count)
    rows_add_note(view->rows, "These are times, not bytes. Collecting is charged to the line that"
                              " set it off, whichever made the garbage.");
  else if (view->selection.whole.samples)
    rows_add_note(view->rows, "No sample fell in allocation or collection.");
  note_ranges(&ranking);
}
