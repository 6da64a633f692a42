/* The stacks that an export shows. */
#include "analysis/export/exporting.h"
#include "analysis/views/call_tree.h"
#include "analysis/views/info.h"

static const double NOTABLE_RANGE_PERCENT = 5;

struct stack_tree_builder {
  const struct model *model;
  struct stack_tree *tree;
  enum tree_kind kind;
  struct pool *pool;
  struct map children; /* a parent and a frame or function -> node */
};

static uint32_t child_of(struct stack_tree_builder *builder, uint32_t parent, uint32_t frame) {
  struct stack_tree *tree = builder->tree;
  uint64_t key = pair(
      parent, builder->kind == TREE_OF_FRAMES ? frame : builder->model->frames[frame].function);
  uint32_t node = pool_intern(builder->pool, &builder->children, key, tree->count);
  if (node < tree->count) return node;
  tree->count++;
  tree->parents[node] = parent;
  tree->frames[node] = frame;
  return node;
}

/* `shown` receives for each stack the one that stands for it, and `callers` the shown stack that
 * called it. With `calls`, machinery is shown only where that call tree has a node for it. */
static void choose_frames(struct export_job *export, const struct call_tree *calls,
                          uint32_t *callers, uint32_t *shown) {
  const struct model *model = export->model;
  const uint32_t *nodes = calls ? calls->forest->node_of_stack : NULL;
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
  struct stack_tree_builder builder = {model, tree, kind, .pool = pool};
  for (uint32_t stack = 1; stack < count; stack++)
    if (needed[stack])
      nodes[stack] = child_of(&builder, nodes[callers[stack]], model->stack_frames[stack]);
  for (uint32_t tally = 1; tally < model->tally_ids.count && !pool->failed; tally++) {
    if (!amounts[tally].samples) continue;
    uint32_t node = nodes[shown[model->tallies[tally].stack]];
    if (!node) node = child_of(&builder, 0, 0); /* in a damaged file: the unknown function */
    tree->node_of_tally[tally] = node;
    amount_add(&tree->self[node], amounts[tally]);
  }
  for (uint32_t node = tree->count; node-- > 1;) {
    amount_add(&tree->total[node], tree->self[node]);
    amount_add(&tree->total[tree->parents[node]], tree->total[node]);
  }
  map_free(&builder.children);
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
