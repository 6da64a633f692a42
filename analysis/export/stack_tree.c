/* The stacks that an export shows. */
#include "analysis/export/exporting.h"
#include "analysis/views/call_tree.h"
#include "protocol/base/map.h"

static const double NOTABLE_RANGE_PERCENT = 5;

struct grower {
  const struct model *model;
  struct tree *tree;
  enum tree_kind kind;
  struct map children; /* a parent and a frame or function -> node */
  bool failed;
};

static uint32_t child_of(struct grower *grower, uint32_t parent, uint32_t frame) {
  struct tree *tree = grower->tree;
  uint64_t key =
      pair(parent, grower->kind == TREE_OF_FRAMES ? frame : grower->model->frames[frame].function);
  uint32_t node = (uint32_t)map_get(&grower->children, key);
  if (node) return node;
  node = tree->count++;
  tree->parents[node] = parent;
  tree->frames[node] = frame;
  grower->failed |= !map_put(&grower->children, key, node);
  return node;
}

/* For each stack, the next one outwards that is shown with it, and for itself the one that stands
 * for it. Machinery is shown only where the call tree has a node for it. */
static void choose_frames(struct export *export, uint32_t *callers, uint32_t *shown) {
  const struct model *model = export->model;
  const struct call_tree *calls = export->machinery ? NULL : call_tree_of(export->model);
  uint32_t *program = POOL_ARRAY(&export->view->pool, uint32_t, model->stack_ids.count);
  for (uint32_t stack = 1; program && stack < model->stack_ids.count; stack++) {
    uint32_t caller = model->callers[stack];
    bool machinery = calls && model_stack_frame(model, stack)->machinery;
    program[stack] = machinery ? program[caller] : stack;
    bool hidden = machinery && calls->node_of_stack[stack] == calls->node_of_stack[program[stack]];
    shown[stack] = hidden ? program[stack] : stack;
    callers[stack] = machinery ? shown[caller] : program[caller];
  }
}

bool tree_make(struct export *export, enum tree_kind kind, struct tree *tree) {
  const struct model *model = export->model;
  struct view *view = export->view;
  struct pool *pool = &view->pool;
  const struct amount *amounts = view->selection.amounts;
  uint32_t count = model->stack_ids.count;
  uint32_t *callers = POOL_ARRAY(pool, uint32_t, count), *shown = POOL_ARRAY(pool, uint32_t, count);
  uint32_t *nodes = POOL_ARRAY(pool, uint32_t, count);
  bool *needed = POOL_ARRAY(pool, bool, count);
  *tree = (struct tree){1,
                        POOL_ARRAY(pool, uint32_t, count + 1),
                        POOL_ARRAY(pool, uint32_t, count + 1),
                        POOL_ARRAY(pool, struct amount, count + 1),
                        POOL_ARRAY(pool, struct amount, count + 1),
                        POOL_ARRAY(pool, uint32_t, model->tally_ids.count)};
  if (!view_ok(view)) return false;
  choose_frames(export, callers, shown);
  if (!view_ok(view)) return false;

  for (uint32_t tally = 1; tally < model->tally_ids.count; tally++)
    needed[shown[model->tallies[tally].stack]] |= amounts[tally].samples > 0;
  for (uint32_t stack = count; stack-- > 1;) needed[callers[stack]] |= needed[stack];
  struct grower grower = {model, tree, .kind = kind};
  for (uint32_t stack = 1; stack < count; stack++)
    if (needed[stack])
      nodes[stack] = child_of(&grower, nodes[callers[stack]], model->stack_frames[stack]);
  for (uint32_t tally = 1; tally < model->tally_ids.count && !grower.failed; tally++) {
    if (!amounts[tally].samples) continue;
    uint32_t node = nodes[shown[model->tallies[tally].stack]];
    if (!node) node = child_of(&grower, 0, 0); /* in a damaged file: the unknown function */
    tree->node_of_tally[tally] = node;
    amount_add(&tree->self[node], amounts[tally]);
  }
  for (uint32_t node = tree->count; node-- > 1;) {
    amount_add(&tree->total[node], tree->self[node]);
    amount_add(&tree->total[tree->parents[node]], tree->total[node]);
  }
  map_free(&grower.children);
  pool->failed |= grower.failed;
  return view_ok(view);
}

void tree_note_ranges(struct export *export, const struct tree *tree) {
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
