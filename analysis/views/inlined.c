/* The time that may belong to inlined functions, as ranking.h describes it. */
#include "analysis/views/ranking.h"

#include "analysis/views/database.h"

#include <stdlib.h>

struct inlined_frame {
  uint32_t function; /* that it is in */
  uint32_t list;     /* of the others that it may be in */
};

struct inlined_index {
  /* Lists of functions, each ending in 0. The one at index 0 is empty. */
  const uint32_t *lists;
  const struct inlined_frame *frames;
  bool empty;
};

/* ---- Making the index ---- */

struct span_start {
  uint64_t offset;
  uint32_t code, list;
};

struct span_scan {
  const struct model *model;
  struct buffer starts, lists;
  uint32_t *seen_in; /* by function: the last span that had it, counted from 1 */
  uint32_t count;
  bool unsorted;
};

DEFINE_ORDER(compare_starts, struct span_start, RISING(code), RISING(offset));

static void read_span(void *context, sqlite3_value **fields) {
  struct span_scan *scan = context;
  const struct model *model = scan->model;
  struct span_start start = {field_number(fields[1]), field_index(fields[0], &model->code_ids), 0};
  if (!start.code || model->codes[start.code].library || scan->starts.failed) return;
  uint32_t span = ++scan->count;
  size_t begin = scan->lists.size;
  struct source_range place;
  struct text bytecode;
  struct cursor cursor = cursor_of(field_bytes(fields[2]));
  while (span_next_position(model, &cursor, &place)) scan->seen_in[place.function] = span;
  cursor = cursor_of(field_bytes(fields[3]));
  while (span_next_step(model, &cursor, &place, &bytecode)) {
    if (!place.function || scan->seen_in[place.function] == span) continue;
    scan->seen_in[place.function] = span;
    buffer_add(&scan->lists, &place.function, sizeof place.function);
  }
  if (scan->lists.size > begin) {
    start.list = (uint32_t)(begin / sizeof(uint32_t));
    buffer_extend(&scan->lists, sizeof(uint32_t));
  }
  if (span > 1)
    scan->unsorted |= compare_starts(&start, (struct span_start *)scan->starts.data + span - 2) < 0;
  buffer_add(&scan->starts, &start, sizeof start);
}

/* `first` has, for each code, where its spans begin among the sorted `starts`. */
static uint32_t list_at(const struct span_start *starts, const uint32_t *first,
                        const struct model_frame *frame) {
  const struct span_start *own = starts + first[frame->code];
  size_t past = PARTITION_POINT(i, first[frame->code + 1] - first[frame->code],
                                own[i].offset <= frame->offset);
  return past ? own[past - 1].list : 0;
}

static const struct inlined_index *index_of(struct view *view) {
  struct model *model = view->model;
  if (model->inlined_index || !model_load_stacks(model)) return model->inlined_index;
  struct inlined_index *index = POOL_ARRAY(&model->pool, struct inlined_index, 1);
  struct inlined_frame *frames =
      POOL_ARRAY(&model->pool, struct inlined_frame, model->frame_ids.count);
  uint32_t *first = POOL_ARRAY(&view->pool, uint32_t, model->code_ids.count + 1);
  struct span_scan scan = {model,
                           .seen_in = POOL_ARRAY(&view->pool, uint32_t, model->function_count)};
  if (!view_ok(view)) return NULL;
  buffer_extend(&scan.lists, sizeof(uint32_t));
  model_scan(model, "SELECT scan(code, offset, positions, steps) FROM span", read_span, &scan);
  index->empty = scan.lists.size == sizeof(uint32_t);
  index->lists = pool_adopt(&model->pool, &scan.lists);
  index->frames = frames;
  struct span_start *starts = pool_adopt(&view->pool, &scan.starts);
  if (!view_ok(view)) return NULL;
  if (scan.unsorted) qsort(starts, scan.count, sizeof *starts, compare_starts);
  for (uint32_t i = 0; i < scan.count; i++) first[starts[i].code + 1]++;
  for (uint32_t i = 0; i < model->code_ids.count; i++) first[i + 1] += first[i];
  for (uint32_t i = 1; !index->empty && i < model->frame_ids.count; i++) {
    const struct model_frame *frame = &model->frames[i];
    frames[i] =
        (struct inlined_frame){frame->function, frame->inlined ? 0 : list_at(starts, first, frame)};
  }
  return model->inlined_index = index;
}

/* ---- Counting ---- */

struct presence {
  uint32_t certain, possible; /* how often a function is on the stack, and how often it may be */
};

struct inlined_counting {
  const struct view *view;
  struct presence *presences;
  uint64_t *weights;
  uint64_t passed;
};

/* A function is uncertain while it may be on the stack but is not known to be. As in a ranking, the
 * running sum is subtracted when that begins and added when it ends. */
static void change(struct inlined_counting *counting, uint32_t function, int certain,
                   int possible) {
  struct presence *presence = &counting->presences[function];
  int before = presence->possible && !presence->certain;
  presence->certain += (uint32_t)certain;
  presence->possible += (uint32_t)possible;
  int after = presence->possible && !presence->certain;
  if (before != after) counting->weights[function] += (uint64_t)(before - after) * counting->passed;
}

static void cross(void *context, uint32_t frame, int direction) {
  struct inlined_counting *counting = context;
  const struct model *model = counting->view->model;
  const struct inlined_index *index = model->inlined_index;
  struct inlined_frame known = index->frames[frame];
  change(counting, known.function, direction, 0);
  for (const uint32_t *at = index->lists + known.list; *at; at++)
    change(counting, *at, 0, direction);
}

static void visit(void *context, uint32_t mark, struct amount amount) {
  (void)mark;
  ((struct inlined_counting *)context)->passed += amount.weight;
}

/* Only the samples that have a possibly inlined function in their stack need to be walked. */
static void count(struct view *view, struct inlined_counting *counting) {
  struct model *model = view->model;
  const struct forest *forest = forest_of_stacks(model);
  bool *has_uncertain = POOL_ARRAY(&view->pool, bool, model->stack_ids.count);
  uint32_t *of_tally = POOL_ARRAY(&view->pool, uint32_t, model->tally_ids.count);
  if (!view_ok(view)) return;
  for (uint32_t i = 1; i < model->stack_ids.count; i++)
    has_uncertain[i] = has_uncertain[model->callers[i]] ||
                       model->inlined_index->frames[model->stack_frames[i]].list;
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    of_tally[i] = view->selection.amounts[i].samples && has_uncertain[model->tallies[i].stack];
  struct forest_marks marks = {model->stack_frames, of_tally, view->selection.amounts};
  forest_walk(forest, marks, cross, visit, counting);
}

const uint64_t *inlined_uncertain_weights(struct view *view, uint32_t *most) {
  if (most) *most = 0;
  const struct inlined_index *index = index_of(view);
  if (!index) return NULL;
  uint32_t functions = view->model->function_count;
  struct inlined_counting counting = {view, POOL_ARRAY(&view->pool, struct presence, functions),
                                      POOL_ARRAY(&view->pool, uint64_t, functions), 0};
  if (!index->empty) count(view, &counting);
  if (!view_ok(view)) return NULL;
  for (uint32_t i = 1; most && i < functions; i++)
    if (counting.weights[i] > counting.weights[*most]) *most = i;
  return counting.weights;
}
