#include "analysis/views/call_tree.h"

struct call_tree_builder {
  struct pool *pool;
  uint32_t *parents, *functions;
  uint32_t *latest_child; /* by node: avoids most look-ups, since similar stacks are adjacent */
  uint32_t count;
  struct map children; /* parent and function -> node */
};

static uint32_t child_of(struct call_tree_builder *tree, uint32_t parent, uint32_t function) {
  uint32_t node = tree->latest_child[parent];
  if (node && tree->functions[node] == function) return node;
  node = pool_intern(tree->pool, &tree->children, pair(parent, function), tree->count);
  if (node == tree->count) {
    tree->count++;
    tree->parents[node] = parent;
    tree->functions[node] = function;
  }
  return tree->latest_child[parent] = node;
}

const struct call_tree *call_tree_of(struct model *model) {
  if (model->call_tree || !model_load_stacks(model)) return model->call_tree;
  uint32_t count = model->stack_ids.count; /* each stack adds a node at most */
  struct pool scratch = {0};
  struct call_tree *result = POOL_ARRAY(&model->pool, struct call_tree, 1);
  uint32_t *shown = POOL_ARRAY(&model->pool, uint32_t, count);
  uint32_t *without_machinery = POOL_ARRAY(&scratch, uint32_t, count);
  struct call_tree_builder tree = {&model->pool, POOL_ARRAY(&model->pool, uint32_t, count),
                                   POOL_ARRAY(&model->pool, uint32_t, count),
                                   POOL_ARRAY(&scratch, uint32_t, count), .count = 1};
  model->pool.failed |= scratch.failed;
  for (uint32_t stack = 1; stack < count && !model->pool.failed; stack++) {
    const struct model_frame *frame = model_stack_frame(model, stack);
    uint32_t caller = model->callers[stack];
    uint32_t above = without_machinery[caller];
    without_machinery[stack] = frame->machinery ? above : child_of(&tree, above, frame->function);
    bool alone = frame->machinery && (!above || tree.functions[above] == model->cut);
    shown[stack] =
        alone ? child_of(&tree, shown[caller], frame->function) : without_machinery[stack];
  }
  map_free(&tree.children);
  pool_free(&scratch);
  if (!model_ok(model)) return NULL;
  *result =
      (struct call_tree){forest_create(model, tree.parents, tree.count, shown), tree.functions};
  if (result->forest) model->call_tree = result;
  return model->call_tree;
}

static uint32_t function_of_node(const struct ranking *ranking, uint32_t node) {
  return ranking->model->call_tree->functions[node];
}

bool rank_functions(struct view *view, struct ranking *ranking) {
  const struct call_tree *tree = call_tree_of(view->model);
  if (!tree) return false;
  *ranking = (struct ranking){.key_count = view->model->function_count,
                              .forest = tree->forest,
                              .node_key = function_of_node};
  return ranking_count(view, ranking);
}
