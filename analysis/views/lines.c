/* Source lines: ranked by all their time or by the time spent on memory, and listed in order. */
#include "analysis/views/line_index.h"
#include "analysis/views/selection.h"

#include <stdlib.h>

/* clang-format off */
#define LINE_COLUMNS                                                                               \
  {"function", "text"}, {"text", "text"}, {"last_line", "hidden"}, {"key", "hidden"},            \
  {"source_key", "hidden"}
/* clang-format on */

static const double NOTABLE_RANGE_PERCENT = 5, NOTABLE_JOIN_PERCENT = 10;

static const struct source_range *place_of(const struct view *view, const struct rank *rank) {
  return &view->model->line_index->places[rank->key];
}

/* Adds a note if much of a ranking's time is known only to a range of lines. */
static void note_ranges(const struct ranking *ranking) {
  uint64_t all = 0;
  uint64_t ranged = 0;
  for (uint32_t i = 0; i < ranking->count; i++) {
    const struct source_range *place = place_of(ranking->view, &ranking->ranks[i]);
    all += ranking->ranks[i].self.weight;
    if (place->last_line > place->line) ranged += ranking->ranks[i].self.weight;
  }
  if (percent_of(ranged, all) >= NOTABLE_RANGE_PERCENT)
    rows_add_note(ranking->view->rows,
                  "For %.0f%% of this time the JIT tells only a range of lines.%s",
                  percent_of(ranged, all), view_exact_lines_advice(ranking->view));
}

/* The line of a tally that was left on an instruction of that line with several ways in. */
static uint32_t place_if_uncertain(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  uint32_t place = line_index_charged(model, tally);
  uint32_t frame = model->stack_frames[model->tallies[tally].stack];
  bool is_own = place && model->line_index->place_of_frame[frame] == place;
  return is_own && model->tallies[tally].is_uncertain ? place : NO_KEY;
}

/* Adds a note for each hot line that may owe most of its time to the line before it. */
static void note_joins(const struct ranking *lines) {
  struct view *view = lines->view;
  struct ranking joins = {.key_count = lines->key_count, .self_key = place_if_uncertain};
  if (!ranking_count(view, &joins)) return;
  for (const struct rank *const *join = ranking_sort(&joins, BY_SELF); *join; join++) {
    const struct source_range *place = place_of(view, *join);
    uint64_t own = ranking_find(lines, (*join)->key)->self.weight, weight = (*join)->self.weight;
    if (own && weight > own / 2 && view_percent(view, weight) >= NOTABLE_JOIN_PERCENT)
      rows_add_note(view->rows,
                    "%s has %.0f%% of its time on instructions with several ways in. That time may"
                    " belong to a line that leads there.",
                    view_place(view, place->function, place->line, place->last_line),
                    percent_of(weight, own));
  }
}

/* Adds the key to the machine code of a place, if it has time of its own. */
static void add_line_key(struct view *view, const struct rank *rank) {
  const struct source_range *place = place_of(view, rank);
  const char *start =
      place->line ? pool_format(&view->pool, "code-at?line=%u&last_line=%u&function=", place->line,
                                place->last_line)
                  : "code-at?function=";
  view_add_key(view, start, rank->self.samples ? view_function_id(view, place->function) : 0);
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
  rows_add_string(view->rows,
                  place->function ? view->model->functions[place->function].name : NULL);
  rows_add_string(view->rows, text);
  view_add_known(view, place->last_line);
  if (rank->self.samples)
    add_line_key(view, rank);
  else
    view_add_key(view, "source?function=", function);
  view_add_key(view, "source?function=",
               place->line || view->model->functions[place->function].file ? function : 0);
}

static void note_missing_source(const struct ranking *ranking) {
  const struct model *model = ranking->model;
  const struct rank *hottest = NULL;
  for (const struct rank *rank = ranking->ranks; rank < ranking->ranks + ranking->count; rank++) {
    const struct source_range *place = place_of(ranking->view, rank);
    const struct model_function *function = &model->functions[place->function];
    if (function->file && !function->source && (place->line || *function->file != '(') &&
        rank->self.weight > (hottest ? hottest->self.weight : 0))
      hottest = rank;
  }
  if (hottest && view_percent(ranking->view, hottest->self.weight) >= 1)
    source_note_missing(ranking->view, place_of(ranking->view, hottest)->function);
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
  note_joins(&ranking);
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

/* ---- A function's source, with the time of each line ---- */

enum {
  TAB_WIDTH = 4,
  CONTEXT_LINES = 3 /* shown around the sampled lines of a function whose end is not known */
};

struct sampled_place {
  struct source_range place;
  const struct rank *rank;
};

struct source_listing {
  struct view *view;
  uint32_t function;
  struct amount whole;         /* what is 100% */
  const struct rank *hottest;  /* gets the focus */
  uint32_t covered_until;      /* the last line of the ranges so far */
  const struct rank *covering; /* the range that ends there */
  bool has_ranges;
};

/* By line, and a range before the lines that it covers. */
DEFINE_ORDER(compare_places, struct source_range, RISING(line), FALLING(last_line));

static void add_row(struct source_listing *listing, const struct rank *rank,
                    struct source_range place, const char *text) {
  static const struct rank cold;
  struct view *view = listing->view;
  if (!view_take_row(view)) return;
  view_add_share(view, (rank ? rank : &cold)->self, listing->whole);
  view_add_share(view, (rank ? rank : &cold)->total, listing->whole);
  view_add_known(view, place.line);
  view_add_known(view, place.last_line);
  rows_add_string(view->rows, text);
  rows_add_string(view->rows, "source");
  rows_add_string(view->rows, view->model->functions[listing->function].file);
  view_add_known(view, rank && rank == listing->hottest);
  if (!rank && place.line <= listing->covered_until) rank = listing->covering;
  if (rank && rank->self.samples)
    add_line_key(view, rank);
  else
    view_add_key(view, "callees?function=", rank ? view_function_id(view, listing->function) : 0);
}

static void add_line(struct source_listing *listing, uint32_t line, const struct rank *rank) {
  struct view *view = listing->view;
  struct text source = source_line(listing->view, listing->function, line);
  struct buffer text = {0};
  if (listing->has_ranges) buffer_add_string(&text, line <= listing->covered_until ? "| " : "  ");
  size_t margin = text.size;
  for (size_t i = 0; i < source.size; i++)
    if (source.data[i] == '\t')
      buffer_add(&text, "        ", TAB_WIDTH - (text.size - margin) % TAB_WIDTH);
    else
      buffer_add(&text, &source.data[i], 1);
  if (!source.data) buffer_add_string(&text, "(no source)");
  add_row(listing, rank, (struct source_range){listing->function, line, line},
          buffer_string(&text));
  view->pool.failed |= text.failed;
  buffer_free(&text);
}

static void add_range(struct source_listing *listing, const struct sampled_place *range) {
  struct source_range place = range->place;
  add_row(listing, range->rank, place,
          pool_format(&listing->view->pool, "+ somewhere in lines %u-%u:", place.line,
                      place.last_line));
  if (place.last_line <= listing->covered_until) return;
  listing->covered_until = place.last_line;
  listing->covering = range->rank;
}

/* The lines of the file to show even if they have no samples; none if `line` > `last_line`. */
static struct source_range extent(struct source_listing *listing,
                                  const struct sampled_place *places, uint32_t count) {
  const struct model_function *function = &listing->view->model->functions[listing->function];
  uint32_t in_file = source_line_count(listing->view, listing->function);
  uint32_t first = function->line ? function->line : 1;
  uint32_t last = function->last_line ? function->last_line : first + CONTEXT_LINES;
  if (!function->line && !function->last_line) last = in_file;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t end = places[i].place.last_line + (function->last_line ? 0 : CONTEXT_LINES);
    if (places[i].place.line < first) first = places[i].place.line;
    if (end > last) last = end;
  }
  return (struct source_range){listing->function, first, last < in_file ? last : in_file};
}

static void add_rows(struct source_listing *listing, const struct sampled_place *places,
                     uint32_t count) {
  struct source_range shown = extent(listing, places, count);
  for (uint32_t at = 0, line = shown.line; at < count || line <= shown.last_line; line++) {
    if (line > shown.last_line) line = places[at].place.line;
    const struct rank *rank = NULL;
    for (; at < count && places[at].place.line == line; at++)
      if (places[at].place.last_line > line)
        add_range(listing, &places[at]);
      else
        rank = places[at].rank;
    if (rank || line <= shown.last_line) add_line(listing, line, rank);
  }
}

static bool is_hotter(const struct rank *a, const struct rank *b) {
  if (a->self.weight != b->self.weight) return a->self.weight > b->self.weight;
  return a->total.weight > b->total.weight;
}

static void add_notes(struct source_listing *listing, const struct ranking *lines) {
  struct view *view = listing->view;
  const uint64_t *uncertain = inlined_uncertain_weights(view, NULL);
  if (!source_line_count(listing->view, listing->function))
    source_note_missing(view, listing->function);
  note_ranges(lines);
  note_joins(lines);
  if (uncertain && uncertain[listing->function])
    rows_add_note(view->rows,
                  "Up to %.1f%% of the time may also be this function's, where it was inlined and"
                  " counts for its caller.%s",
                  view_percent(view, uncertain[listing->function]), view_exact_lines_advice(view));
}

void show_source(struct view *view) {
  static const struct column columns[] = {{"self_percent", "percent"},
                                          {"self", "count"},
                                          {"total_percent", "percent"},
                                          {"total", "hidden"},
                                          {"line", "number"},
                                          {"last_line", "hidden"},
                                          {"text", "text"},
                                          {"kind", "hidden"},
                                          {"file", "hidden"},
                                          {"focus", "hidden"},
                                          {"key", "hidden"}};
  uint32_t function = lookup_function(view);
  struct ranking lines;
  struct ranking functions;
  if (!function || !rank_lines(view, function, &lines) || !rank_functions(view, &functions)) return;
  struct sampled_place *places = POOL_ARRAY(&view->pool, struct sampled_place, lines.count);
  if (!places) return;
  struct source_listing listing = {.view = view, .function = function};
  struct amount charged = {0};
  uint32_t count = 0;
  const struct rank *lineless = NULL;
  for (uint32_t i = 0; i < lines.count; i++) {
    const struct rank *rank = &lines.ranks[i];
    struct source_range place = *place_of(view, rank);
    amount_add(&charged, rank->self);
    if (!place.line) {
      lineless = rank;
      continue;
    }
    places[count++] = (struct sampled_place){place, rank};
    if (!listing.hottest || is_hotter(rank, listing.hottest)) listing.hottest = rank;
    listing.has_ranges |= place.last_line > place.line;
  }
  qsort(places, count, sizeof *places, compare_places);
  listing.whole = ranking_find(&functions, function)->total;
  /* As for machinery, which has no total. */
  if (charged.weight > listing.whole.weight) listing.whole = charged;

  const struct model_function *known = &view->model->functions[function];
  bool adds_file = known->file && !strstr(known->name, known->short_file);
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "%s%s%s: %.1f%% of the time, with what it calls", known->name,
                         adds_file ? " in " : "", adds_file ? known->file : "",
                         view_percent(view, listing.whole.weight)));
  add_rows(&listing, places, count);
  if (lineless && known->file) add_row(&listing, lineless, *place_of(view, lineless), "(no line)");
  add_notes(&listing, &lines);
}
