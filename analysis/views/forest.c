#include "analysis/views/forest.h"

#include <stdlib.h>

/* Attaches each tally to `node_of_stack[its stack]`, or with NULL to the stack itself. The result
 * is the model's, or NULL. */
static const struct forest *forest_create(struct model *model, const uint32_t *parents,
                                          uint32_t count, const uint32_t *node_of_stack,
                                          const uint32_t *functions) {
  uint32_t tally_count = model->tally_ids.count;
  struct forest *forest = POOL_ARRAY(&model->pool, struct forest, 1);
  struct forest_stop *tour = POOL_ARRAY(&model->pool, struct forest_stop, tally_count);
  uint32_t *next = calloc(count, sizeof *next);
  model->pool.failed |= !next;
  if (!model_ok(model) || !next) {
    free(next);
    return NULL;
  }
  *forest = (struct forest){parents, count, node_of_stack, tour, tally_count - 1, functions};
  /* A counting sort. `next` holds each subtree's number of tallies, then its next free stop. */
  for (uint32_t tally = 1; tally < tally_count; tally++) next[forest_node(forest, model, tally)]++;
  for (uint32_t node = count - 1; node > 0; node--) next[parents[node]] += next[node];
  next[0] = 0;
  for (uint32_t node = 1; node < count; node++) {
    uint32_t size = next[node];
    next[node] = next[parents[node]];
    next[parents[node]] += size;
  }
  for (uint32_t tally = 1; tally < tally_count; tally++) {
    uint32_t node = forest_node(forest, model, tally);
    tour[next[node]++] = (struct forest_stop){tally, node};
  }
  free(next);
  return forest;
}

const struct forest *forest_of_stacks(struct model *model) {
  if (!model->stack_forest && model_load_stacks(model))
    model->stack_forest = forest_create(model, model->callers, model->stack_ids.count, NULL, NULL);
  return model->stack_forest;
}

/* ---- The call tree ---- */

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

const struct forest *call_tree_of(struct model *model) {
  if (model->call_tree || !model_load_stacks(model)) return model->call_tree;
  uint32_t count = model->stack_ids.count; /* each stack adds a node at most */
  struct pool scratch = {0};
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
  return model->call_tree = forest_create(model, tree.parents, tree.count, shown, tree.functions);
}
