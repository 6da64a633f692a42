/* Rankings of machine code and of the libraries that hold it. */
#include "analysis/views/code_groups.h"
#include "analysis/views/database.h"
#include "analysis/views/disassembly.h"
#include "analysis/views/line_index.h"
#include "analysis/views/selection.h"

#include <inttypes.h>

/* clang-format off */
#define CODE_COLUMNS                                                                               \
  {"where", "text"}, {"id", "hidden"}, {"key", "hidden"}, {"mixed_key", "hidden"},                 \
  {"histogram_key", "hidden"}, {"source_key", "hidden"}, {"callers_key", "hidden"}
/* clang-format on */

static const char GENERATED[] = "(generated code)";

/* The code in which a tally's samples fell, as a ranking_key. */
static uint32_t code_of_tally(const struct ranking *ranking, uint32_t tally) {
  return model_first_frame(ranking->model, tally)->code;
}

/* Adds the cells of RANK_COLUMNS. */
static void code_add_rank_cells(struct view *view, const struct rank *rank, uint32_t code) {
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

/* Adds the cells of CODE_COLUMNS. `at` is the offset at which its listings open, or NULL. */
static void code_add_cells(struct view *view, uint32_t code, const uint64_t *at) {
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

/* The context is the group's name. */
static uint32_t code_of_tally_in_group(const struct ranking *ranking, uint32_t tally) {
  const struct code_groups *groups = ranking->model->code_groups;
  uint32_t group = groups->of_tally[tally];
  bool is_wanted = group && strcmp(groups->all[group].name, ranking->context) == 0;
  return is_wanted ? code_of_tally_in_library(ranking, tally) : NO_KEY;
}

static uint32_t code_or_group_of_tally(const struct ranking *ranking, uint32_t tally) {
  return code_or_group_of(ranking->model, tally);
}

static uint32_t ungrouped_code_of_stack(const struct ranking *ranking, uint32_t stack) {
  const struct model_frame *frame = model_stack_frame(ranking->model, stack);
  return frame->code && !frame_is_grouped(ranking->model, frame) ? frame->code : NO_KEY;
}

/* Functions without names are grouped, unless one library or group is wanted. */
static bool rank_code(struct view *view, uint32_t library, const char *group,
                      struct ranking *ranking) {
  const struct code_groups *groups = code_groups_of(view->model);
  if (!groups) return false;
  *ranking = (struct ranking){.key_count = view->model->code_ids.count + groups->count,
                              .subject = library,
                              .context = group};
  if (group) {
    ranking->self_key = code_of_tally_in_group;
  } else {
    ranking->self_key = library ? code_of_tally_in_library : code_or_group_of_tally;
    ranking->forest = forest_of_stacks(view->model);
    ranking->node_key = library ? code_of_stack_in_library : ungrouped_code_of_stack;
  }
  return ranking_count(view, ranking);
}

/* Adds the cells of CODE_RANKING_COLUMNS. */
static void add_group_row(struct view *view, const struct rank *rank) {
  enum { OTHER_KEYS = 4 };
  const struct model *model = view->model;
  const struct code_group *group = &model->code_groups->all[rank->key - model->code_ids.count];
  rank_add_cells(view, rank, group->name, NULL, 0);
  rows_add_string(view->rows, model->libraries[group->library].name);
  rows_add_nothing(view->rows);
  const char *members = view_query(view, "code", "group", group->name);
  view_add_key(view, pool_format(&view->pool, "%s&library=", members),
               model->library_ids.of[group->library]);
  for (int i = 0; i < OTHER_KEYS; i++) rows_add_nothing(view->rows);
}

void show_code(struct view *view) {
  struct model *model = view->model;
  const char *wanted = query_get(&view->query, "library");
  const char *group = query_get(&view->query, "group");
  bool generated = wanted && (!strcmp(wanted, "generated") || !strcmp(wanted, GENERATED));
  if (!model_load_names(model)) return;
  uint32_t library = wanted && !generated ? lookup_library(view) : 0;
  struct ranking ranking;
  if (!rank_code(view, generated ? model->library_ids.count : library, group, &ranking)) return;
  if (group && !ranking.count && view->selection.whole.samples == model->whole.samples) {
    view_fail(view, VMSCOPE_NOT_FOUND, "no group of code is called '%s'", group);
    return;
  }
  const char *title = generated ? "Generated code" : "Code";
  if (library) title = pool_format(&view->pool, "Code in %s", model->libraries[library].name);
  if (group) title = pool_format(&view->pool, "%s %s", title, group);
  VIEW_BEGIN(view, CODE_RANKING_COLUMNS, title);
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    if ((*rank)->key >= model->code_ids.count) {
      add_group_row(view, *rank);
      continue;
    }
    code_add_rank_cells(view, *rank, (*rank)->key);
    code_add_cells(view, (*rank)->key, NULL);
  }
  note_problem(view, library);
  if (!generated) note_debug_symbols(view, library);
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

/* ---- Families: generated code, with the code that branches off it ---- */

/* Each code's parent, with any cycle cut. `order` receives all code, parents first. */
static uint32_t *find_parents(struct view *view, uint32_t *order) {
  enum { NEW, ON_PATH, PLACED };
  const struct model *model = view->model;
  uint32_t count = model->code_ids.count;
  uint32_t *parents = POOL_ARRAY(&view->pool, uint32_t, count);
  uint8_t *states = POOL_ARRAY(&view->pool, uint8_t, count);
  if (!view_ok(view)) return NULL;
  states[0] = PLACED;
  for (uint32_t code = 1, placed = 1; code < count; code++) {
    uint32_t length = 0;
    for (uint32_t at = code; states[at] == NEW; at = parents[at], length++) {
      states[at] = ON_PATH;
      uint32_t parent = ids_find(&model->code_ids, model->codes[at].parent);
      parents[at] = states[parent] == ON_PATH ? 0 : parent;
    }
    placed += length;
    for (uint32_t at = code, i = 1; i <= length; at = parents[at], i++) {
      states[at] = PLACED;
      order[placed - i] = at;
    }
  }
  return parents;
}

static uint32_t generated_code_of(const struct ranking *ranking, uint32_t tally) {
  uint32_t code = code_of_tally(ranking, tally);
  return code && (model_is_generated(ranking->model, code) || code == ranking->subject) ? code
                                                                                        : NO_KEY;
}

void show_family(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("percent", "hidden"), CODE_COLUMNS, {"depth", "hidden"}, {"focus", "hidden"}};
  struct model *model = view->model;
  uint32_t member = query_get(&view->query, "code") ? lookup_code(view) : 0;
  if (!model_load_stacks(model)) return;
  uint32_t count = model->code_ids.count;
  uint32_t *order = POOL_ARRAY(&view->pool, uint32_t, count);
  uint32_t *roots = POOL_ARRAY(&view->pool, uint32_t, count);
  const uint32_t *parents = find_parents(view, order);
  struct ranking ranking = {.key_count = count, .self_key = generated_code_of, .subject = member};
  if (!parents || !ranking_count(view, &ranking)) return;
  for (uint32_t i = 1; i < count; i++)
    roots[order[i]] = parents[order[i]] ? roots[parents[order[i]]] : order[i];
  /* One family is shown whole, and all families as far as they were sampled. */
  for (uint32_t i = count - 1; i > 0; i--) {
    uint32_t code = order[i];
    if (member && roots[code] == roots[member]) ranking_get(&ranking, code);
    struct amount total = ranking_find(&ranking, code)->total;
    if (parents[code] && total.samples)
      amount_add(&ranking_get(&ranking, parents[code])->total, total);
  }
  struct tree_rows walk;
  if (!tree_rows_begin(&walk, &ranking, parents, 0)) return;
  if (member) {
    walk.first_child[0] = roots[member];
    walk.next_sibling[roots[member]] = 0;
  }
  VIEW_BEGIN(view, columns,
             member ? pool_format(&view->pool, "Family of %s", model->codes[member].name)
                    : "Generated code, with the code that branches off it");
  for (const struct rank *rank; (rank = tree_rows_next(&walk));) {
    code_add_rank_cells(view, rank, rank->key);
    code_add_cells(view, rank->key, NULL);
    rows_add_integer(view->rows, walk.depth);
    view_add_known(view, rank->key == member);
  }
}

/* ---- All code, by the time spent in its prolog ---- */

struct prolog_range {
  uint64_t offset, end;
  uint32_t next; /* of the same code; 0 ends the list */
};

struct prolog_scan {
  const struct model *model;
  struct buffer ranges; /* the first is unused */
  uint32_t *first;      /* by code */
  bool *known;          /* by code: whether its prolog is known, or is not needed */
  uint32_t open_code;   /* whose latest range ends at its next region */
};

static void add_range(struct prolog_scan *scan, uint32_t code, uint64_t offset, uint64_t end) {
  struct prolog_range range = {offset, end, scan->first[code]};
  scan->first[code] = (uint32_t)(scan->ranges.size / sizeof range);
  buffer_add(&scan->ranges, &range, sizeof range);
}

/* The table's rows lie in order of code and offset. */
static void read_region(void *context, sqlite3_value **fields) {
  struct prolog_scan *scan = context;
  uint32_t code = field_index(fields[0], &scan->model->code_ids);
  if (!code || scan->ranges.failed) return;
  if (code == scan->open_code)
    ((struct prolog_range *)scan->ranges.data)[scan->first[code]].end = field_number(fields[1]);
  scan->known[code] = true;
  scan->open_code = field_number(fields[2]) == VMSCOPE_REGION_PROLOG ? code : 0;
  if (scan->open_code) add_range(scan, code, field_number(fields[1]), UINT64_MAX);
}

static void read_start(void *context, sqlite3_value **fields) {
  struct prolog_scan *scan = context;
  uint32_t code = field_index(fields[0], &scan->model->code_ids);
  if (scan->known[code]) return;
  scan->known[code] = true;
  add_range(scan, code, 0, prolog_size(field_bytes(fields[1])));
}

/* Decodes the start of the code that has no regions, if it was sampled near enough to its start. */
static void derive_prologs(struct view *view, struct prolog_scan *scan) {
  struct model *model = view->model;
  bool *near = POOL_ARRAY(&view->pool, bool, model->code_ids.count);
  if (!near) return;
  for (uint32_t i = 1; i < model->frame_ids.count; i++)
    near[model->frames[i].code] |= model->frames[i].offset < PROLOG_MAX_SIZE;
  bool any = false;
  scan->known[0] = true;
  for (uint32_t i = 1; i < model->code_ids.count; i++) {
    scan->known[i] |= !near[i];
    any |= !scan->known[i];
  }
  if (any) model_scan(model, "SELECT scan(code, bytes) FROM code_version", read_start, scan);
}

static bool find_frames_in_prologs(struct view *view) {
  struct model *model = view->model;
  if (model->in_prolog || !model_load_stacks(model)) return model->in_prolog;
  bool *in_prolog = POOL_ARRAY(&model->pool, bool, model->frame_ids.count);
  struct prolog_scan scan = {model,
                             .first = POOL_ARRAY(&view->pool, uint32_t, model->code_ids.count),
                             .known = POOL_ARRAY(&view->pool, bool, model->code_ids.count)};
  if (!view_ok(view)) return false;
  buffer_extend(&scan.ranges, sizeof(struct prolog_range));
  model_scan(model, "SELECT scan(code, offset, kind) FROM region", read_region, &scan);
  derive_prologs(view, &scan);
  const struct prolog_range *ranges = pool_adopt(&view->pool, &scan.ranges);
  if (!view_ok(view)) return false;
  for (uint32_t i = 1; i < model->frame_ids.count; i++) {
    const struct model_frame *frame = &model->frames[i];
    uint32_t at = scan.first[frame->code];
    while (at && ranges[at].offset > frame->offset) at = ranges[at].next;
    in_prolog[i] = at && frame->offset < ranges[at].end;
  }
  model->in_prolog = in_prolog;
  return true;
}

static uint32_t code_if_in_prolog(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  uint32_t frame = model->stack_frames[model->tallies[tally].stack];
  return model->in_prolog[frame] ? model->frames[frame].code : NO_KEY;
}

void show_prologs(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "hidden"), {"of_code_percent", "percent"}, CODE_COLUMNS};
  static const uint64_t start = 0;
  if (!find_frames_in_prologs(view)) return;
  struct ranking prologs = {.key_count = view->model->code_ids.count,
                            .self_key = code_if_in_prolog};
  struct ranking codes = {.key_count = view->model->code_ids.count, .self_key = code_of_tally};
  if (!ranking_count(view, &prologs) || !ranking_count(view, &codes)) return;
  uint64_t sum = 0;
  for (uint32_t i = 0; i < prologs.count; i++) sum += prologs.ranks[i].self.weight;
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "Prologs: %.1f%% of the time", view_percent(view, sum)));
  for (const struct rank *const *rank = ranking_rows(&prologs, BY_SELF); *rank; rank++) {
    uint64_t whole = ranking_find(&codes, (*rank)->key)->self.weight;
    code_add_rank_cells(view, *rank, (*rank)->key);
    rows_add_double(view->rows, percent_of((*rank)->self.weight, whole));
    code_add_cells(view, (*rank)->key, &start);
  }
}
