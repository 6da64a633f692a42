#include "analysis/export/exporting.h"

#include "analysis/views/ranking.h"
#include "analysis/views/views.h"
#include "protocol/base/clock.h"

#include <stdio.h>

#define PROGRESS_PERIOD (100 * MILLISECOND)

void export_progress(struct export_job *export, const char *step, size_t done, size_t whole) {
  if (export->progress < 0) return;
  int percent = whole ? (int)(100 * done / whole) : 0;
  if (step == export->step && (percent == export->percent || clock_now() < export->redraw_due))
    return;
  export->step = step;
  export->percent = percent;
  export->redraw_due = clock_now() + PROGRESS_PERIOD;
  char line[PROGRESS_WIDTH + 1];
  (void)snprintf(line, sizeof line, percent ? "vmscope: %s... %d%%" : "vmscope: %s...", step,
                 percent);
  (void)dprintf((int)export->progress, "\r%-*s", PROGRESS_WIDTH, line);
}

struct view export_scratch(const struct export_job *export) {
  struct view scratch = {.model = export->model,
                         .name = "instructions",
                         .selection = export->view->selection,
                         .rows_left = INT64_MAX,
                         .allowed_lines = export->view->allowed_lines};
  scratch.selection.description = (struct buffer){0};
  return scratch;
}

bool export_scratch_rows(struct view *scratch) {
  vmscope_rows *rows = scratch->rows;
  scratch->rows = NULL;
  if (view_ok(scratch))
    scratch->model->status = rows_finish(rows, &scratch->rows);
  else
    vmscope_rows_free(rows);
  return scratch->rows;
}

void export_scratch_end(struct view *scratch) {
  view_ok(scratch); /* passes a failure on to the model */
  vmscope_rows_free(scratch->rows);
  pool_free(&scratch->pool);
  buffer_free(&scratch->scratch);
}

const char *export_note(struct export_job *export, size_t index) {
  if (!export->has_common_notes) view_add_common_notes(export->view);
  export->has_common_notes = true;
  return export->view->rows ? vmscope_rows_note(export->view->rows, index) : NULL;
}

static uint32_t code_of_frame(const struct model *model, uint32_t frame) {
  return model->frames[frame].code;
}

static uint32_t code_of_tally(const struct model *model, uint32_t tally) {
  return model_first_frame(model, tally)->code;
}

/* Returns the indexes from 1 up to `count`, ordered by their code. */
static uint32_t *sort_by_code(struct export_job *export, uint32_t count,
                              uint32_t (*code_of)(const struct model *, uint32_t),
                              uint32_t **result_starts) {
  const struct model *model = export->model;
  uint32_t *starts = POOL_ARRAY(&export->view->pool, uint32_t, model->code_ids.count + 1);
  uint32_t *sorted = POOL_ARRAY(&export->view->pool, uint32_t, count);
  *result_starts = starts;
  if (!view_ok(export->view)) return NULL;
  for (uint32_t i = 1; i < count; i++) starts[code_of(model, i)]++;
  for (uint32_t code = 1; code <= model->code_ids.count; code++) starts[code] += starts[code - 1];
  for (uint32_t i = count; i-- > 1;) sorted[--starts[code_of(model, i)]] = i;
  return sorted;
}

bool code_index_make(struct export_job *export, struct code_index *index) {
  const struct model *model = export->model;
  index->frames = sort_by_code(export, model->frame_ids.count, code_of_frame, &index->starts);
  index->tallies =
      sort_by_code(export, model->tally_ids.count, code_of_tally, &index->tally_starts);
  return view_ok(export->view);
}

bool code_index_disassemble(const struct code_index *index, struct view *scratch, uint32_t code,
                            struct disassembly *result) {
  uint32_t first = index->tally_starts[code];
  bool is_read = disassembly_read(scratch, code, index->tallies + first,
                                  index->tally_starts[code + 1] - first, result);
  result->hides_data = !scratch->model->codes[code].library;
  return is_read;
}

/* ---- The stacks that an export shows ---- */

static const double NOTABLE_RANGE_PERCENT = 5;

/* `children` maps a parent and a `key`, which is a frame or a function, to their node. */
static uint32_t child_of(struct stack_tree *tree, struct pool *pool, struct map *children,
                         uint32_t parent, uint32_t frame, uint32_t key) {
  uint32_t node = pool_intern(pool, children, pair(parent, key), tree->count);
  if (node < tree->count) return node;
  tree->count++;
  tree->parents[node] = parent;
  tree->frames[node] = frame;
  return node;
}

/* `shown` receives for each stack the one that stands for it, and `callers` the shown stack that
 * called it. With `calls`, machinery is shown only where that call tree has a node for it. */
static void choose_frames(struct export_job *export, const struct forest *calls, uint32_t *callers,
                          uint32_t *shown) {
  const struct model *model = export->model;
  const uint32_t *nodes = calls ? calls->node_of_stack : NULL;
  uint32_t *program = POOL_ARRAY(&export->view->pool, uint32_t, model->stack_ids.count);
  for (uint32_t stack = 1; program && stack < model->stack_ids.count; stack++) {
    uint32_t caller = model->callers[stack];
    bool machinery = calls && model_stack_frame(model, stack)->machinery;
    program[stack] = machinery ? program[caller] : stack;
    bool hidden = machinery && nodes[stack] == nodes[program[stack]];
    shown[stack] = hidden ? program[stack] : stack;
    callers[stack] = machinery ? shown[caller] : program[caller];
  }
}

bool stack_tree_make(struct export_job *export, enum tree_kind kind, bool machinery,
                     struct stack_tree *tree) {
  const struct model *model = export->model;
  struct view *view = export->view;
  struct pool *pool = &view->pool;
  const struct amount *amounts = view->selection.amounts;
  uint32_t count = model->stack_ids.count;
  uint32_t *callers = POOL_ARRAY(pool, uint32_t, count), *shown = POOL_ARRAY(pool, uint32_t, count);
  uint32_t *nodes = POOL_ARRAY(pool, uint32_t, count);
  bool *needed = POOL_ARRAY(pool, bool, count);
  *tree = (struct stack_tree){1,
                              POOL_ARRAY(pool, uint32_t, count + 1),
                              POOL_ARRAY(pool, uint32_t, count + 1),
                              POOL_ARRAY(pool, struct amount, count + 1),
                              POOL_ARRAY(pool, struct amount, count + 1),
                              POOL_ARRAY(pool, uint32_t, model->tally_ids.count)};
  if (!view_ok(view)) return false;
  choose_frames(export, machinery ? NULL : call_tree_of(export->model), callers, shown);
  if (!view_ok(view)) return false;

  for (uint32_t tally = 1; tally < model->tally_ids.count; tally++)
    needed[shown[model->tallies[tally].stack]] |= amounts[tally].samples > 0;
  for (uint32_t stack = count; stack-- > 1;) needed[callers[stack]] |= needed[stack];
  struct map children = {0};
  for (uint32_t stack = 1; stack < count; stack++) {
    uint32_t frame = model->stack_frames[stack];
    uint32_t key = kind == TREE_OF_FRAMES ? frame : model->frames[frame].function;
    if (needed[stack])
      nodes[stack] = child_of(tree, pool, &children, nodes[callers[stack]], frame, key);
  }
  for (uint32_t tally = 1; tally < model->tally_ids.count && !pool->failed; tally++) {
    if (!amounts[tally].samples) continue;
    uint32_t node = nodes[shown[model->tallies[tally].stack]];
    if (!node) node = child_of(tree, pool, &children, 0, 0, 0); /* unknown, in a damaged file */
    tree->node_of_tally[tally] = node;
    amount_add(&tree->self[node], amounts[tally]);
  }
  for (uint32_t node = tree->count; node-- > 1;) {
    amount_add(&tree->total[node], tree->self[node]);
    amount_add(&tree->total[tree->parents[node]], tree->total[node]);
  }
  map_free(&children);
  return view_ok(view);
}

void tree_note_ranges(struct export_job *export, const struct stack_tree *tree) {
  uint64_t ranged = 0;
  for (uint32_t node = 1; node < tree->count; node++) {
    const struct model_frame *frame = tree_frame(export->model, tree, node);
    if (frame->last_line > frame->line) ranged += tree->self[node].weight;
  }
  double share = view_percent(export->view, ranged);
  if (share >= NOTABLE_RANGE_PERCENT)
    rows_add_note(export->view->rows,
                  "For %.0f%% of the time the JIT tells only a range of lines, and this format has"
                  " room only for the first of them.%s",
                  share, view_exact_lines_advice(export->view));
}
