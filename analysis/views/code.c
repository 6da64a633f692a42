/* Rankings of machine code and of the libraries that hold it. */
#include "analysis/views/code.h"

#include "analysis/views/call_tree.h"
#include "analysis/views/line_index.h"
#include "analysis/views/lookup.h"

#include <inttypes.h>

static const char GENERATED[] = "(generated code)";

uint32_t code_of_tally(const struct ranking *ranking, uint32_t tally) {
  return model_first_frame(ranking->model, tally)->code;
}

void code_add_rank_cells(struct view *view, const struct rank *rank, uint32_t code) {
  const struct model_code *known = &view->model->codes[code];
  const struct model_function *function = &view->model->functions[known->function];
  rank_add_cells(view, rank, known->name, function->file,
                 known->line ? known->line : function->line);
}

/* The library, or where generated code begins; the function, if the name already gives the line. */
static const char *where(struct view *view, const struct model_code *code) {
  const struct model_function *function = &view->model->functions[code->function];
  if (code->library) return view->model->libraries[code->library].name;
  if (!function->file) return NULL;
  const char *place = view_place(view, code->function, code->line, 0);
  const char *folder_end = strrchr(place, '/');
  return strstr(code->name, folder_end ? folder_end + 1 : place) ? function->name : place;
}

void code_add_cells(struct view *view, uint32_t code, const uint64_t *at) {
  const struct model_code *known = &view->model->codes[code];
  int64_t id = view->model->code_ids.of[code];
  int64_t function = view_function_id(view, known->function);
  rows_add_string(view->rows, where(view, known));
  view_add_known(view, (uint64_t)id);
  if (at) {
    view_add_key(view, pool_format(&view->pool, "instructions?at=%" PRIu64 "&code=", *at), id);
    view_add_key(view, pool_format(&view->pool, "mixed?at=%" PRIu64 "&code=", *at), id);
  } else {
    view_add_key(view, "instructions?code=", id);
    view_add_key(view, "mixed?code=", id);
  }
  view_add_key(view, "histogram?code=", id);
  view_add_key(view,
               "source?function=", view->model->functions[known->function].file ? function : 0);
  view_add_key(view, "callers?function=", function);
}

/* ---- Libraries: a key is a library's index, or the number of libraries for generated code ---- */

static uint32_t library_of_code(const struct model *model, uint32_t code) {
  return code && !model->codes[code].library ? model->library_ids.count
                                             : model->codes[code].library;
}

static uint32_t library_of_tally(const struct ranking *ranking, uint32_t tally) {
  return library_of_code(ranking->model, code_of_tally(ranking, tally));
}

static uint32_t library_of_stack(const struct ranking *ranking, uint32_t stack) {
  uint32_t code = model_stack_frame(ranking->model, stack)->code;
  return code ? library_of_code(ranking->model, code) : NO_KEY;
}

static void note_problem(struct view *view, uint32_t library) {
  const struct model_library *known = &view->model->libraries[library];
  if (known->problem) rows_add_note(view->rows, "%s: %s", known->name, known->problem);
}

void show_libraries(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("percent", "text"), {"path", "hidden"}, {"key", "hidden"}};
  struct model *model = view->model;
  struct ranking ranking = {.self_key = library_of_tally, .node_key = library_of_stack};
  ranking.forest = forest_of_stacks(model);
  ranking.key_count = model->library_ids.count + 1;
  if (!ranking_count(view, &ranking)) return;
  VIEW_BEGIN(view, columns, "Libraries");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    if ((*rank)->key == model->library_ids.count) {
      rank_add_cells(view, *rank, GENERATED, NULL, 0);
      rows_add_nothing(view->rows);
      view_add_query(view, "code?library=generated", "");
      continue;
    }
    const struct model_library *library = &model->libraries[(*rank)->key];
    rank_add_cells(view, *rank, library->name, library->path, 0);
    rows_add_string(view->rows, library->path);
    view_add_key(view, "code?library=", model->library_ids.of[(*rank)->key]);
    note_problem(view, (*rank)->key);
  }
}

/* ---- Code ---- */

static const struct column CODE_RANKING_COLUMNS[] = {RANK_COLUMNS("percent", "text"), CODE_COLUMNS};

static uint32_t if_in_library(const struct ranking *ranking, uint32_t code) {
  bool wanted = !ranking->subject || library_of_code(ranking->model, code) == ranking->subject;
  return wanted ? code : NO_KEY;
}

static uint32_t code_of_tally_in_library(const struct ranking *ranking, uint32_t tally) {
  return if_in_library(ranking, code_of_tally(ranking, tally));
}

static uint32_t code_of_stack_in_library(const struct ranking *ranking, uint32_t stack) {
  uint32_t code = model_stack_frame(ranking->model, stack)->code;
  return code ? if_in_library(ranking, code) : NO_KEY;
}

static bool rank_code(struct view *view, uint32_t library, struct ranking *ranking) {
  const struct forest *forest = forest_of_stacks(view->model);
  *ranking = (struct ranking){.key_count = view->model->code_ids.count,
                              .self_key = code_of_tally_in_library,
                              .forest = forest,
                              .node_key = code_of_stack_in_library,
                              .subject = library};
  return ranking_count(view, ranking);
}

void show_code(struct view *view) {
  struct model *model = view->model;
  const char *wanted = query_get(&view->query, "library");
  bool generated = wanted && (!strcmp(wanted, "generated") || !strcmp(wanted, GENERATED));
  if (!model_load_names(model)) return;
  uint32_t library = wanted && !generated ? lookup_library(view) : 0;
  struct ranking ranking;
  if (!rank_code(view, generated ? model->library_ids.count : library, &ranking)) return;
  const char *title = generated ? "Generated code" : "Code";
  if (library) title = pool_format(&view->pool, "Code in %s", model->libraries[library].name);
  VIEW_BEGIN(view, CODE_RANKING_COLUMNS, title);
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    code_add_rank_cells(view, *rank, (*rank)->key);
    code_add_cells(view, (*rank)->key, NULL);
  }
  note_problem(view, library);
}

static uint32_t subject_of_stack(const struct ranking *ranking, uint32_t stack) {
  return model_stack_frame(ranking->model, stack)->code == ranking->subject ? 0 : NO_KEY;
}

void show_match(struct view *view) {
  const char *text = query_get(&view->query, "text");
  uint32_t code = lookup_code_named(view, text && *text ? text : NULL);
  struct ranking ranking = {.key_count = 1,
                            .forest = forest_of_stacks(view->model),
                            .node_key = subject_of_stack,
                            .subject = code};
  if (!ranking_count(view, &ranking)) return;
  VIEW_BEGIN(view, CODE_RANKING_COLUMNS, "Matching code");
  if (!view_take_row(view)) return;
  code_add_rank_cells(view, ranking_find(&ranking, 0), code);
  code_add_cells(view, code, NULL);
}

/* ---- The code of a function or line ---- */

/* Without `line`, the function's self time. Without `last_line`, every place that covers `line`. */
static uint32_t first_frame_if_at(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  const struct source_range *wanted = ranking->context;
  bool fits;
  if (wanted->line) {
    const struct source_range *place = &model->line_index->places[line_index_charged(model, tally)];
    fits = place->function == wanted->function &&
           (wanted->last_line ? place->line == wanted->line && place->last_line == wanted->last_line
                              : place->line <= wanted->line && wanted->line <= place->last_line);
  } else {
    fits = call_tree_function(model, tally) == wanted->function;
  }
  return fits ? model->stack_frames[model->tallies[tally].stack] : NO_KEY;
}

static uint32_t code_if_at(const struct ranking *ranking, uint32_t tally) {
  uint32_t frame = first_frame_if_at(ranking, tally);
  return frame == NO_KEY ? NO_KEY : ranking->model->frames[frame].code;
}

void show_code_at(struct view *view) {
  static const struct column columns[] = {RANK_COLUMNS("hidden", "text"), CODE_COLUMNS};
  struct model *model = view->model;
  int64_t line = 0;
  int64_t last_line = 0;
  uint32_t function = lookup_function(view);
  if (!view_integer(view, "line", 1, INT32_MAX, &line) ||
      !view_integer(view, "last_line", line ? line : 1, INT32_MAX, &last_line) ||
      (line ? !line_index_of(model) : !call_tree_of(model)))
    return;
  struct source_range place = {function, (uint32_t)line, (uint32_t)last_line};
  struct ranking codes = {
      .key_count = model->code_ids.count, .self_key = code_if_at, .context = &place};
  struct ranking frames = {
      .key_count = model->frame_ids.count, .self_key = first_frame_if_at, .context = &place};
  const uint64_t **hottest = POOL_ARRAY(&view->pool, const uint64_t *, model->code_ids.count);
  if (!ranking_count(view, &codes) || !ranking_count(view, &frames)) return;
  for (const struct rank *const *rank = ranking_sort(&frames, BY_SELF); *rank; rank++) {
    const struct model_frame *frame = &model->frames[(*rank)->key];
    if (!hottest[frame->code]) hottest[frame->code] = &frame->offset;
  }
  const char *subject = line ? view_place(view, function, place.line, place.last_line)
                             : model->functions[function].name;
  VIEW_BEGIN(view, columns, pool_format(&view->pool, "Code that ran for %s", subject));
  for (const struct rank *const *rank = ranking_rows(&codes, BY_SELF); *rank; rank++) {
    code_add_rank_cells(view, *rank, (*rank)->key);
    code_add_cells(view, (*rank)->key, hottest[(*rank)->key]);
  }
}
