#include "analysis/views/forest.h"

#include <stdlib.h>

const struct forest *forest_create(struct model *model, const uint32_t *parents, uint32_t count,
                                   const uint32_t *node_of_stack) {
  uint32_t tally_count = model->tally_ids.count;
  struct forest *forest = POOL_ARRAY(&model->pool, struct forest, 1);
  struct forest_stop *tour = POOL_ARRAY(&model->pool, struct forest_stop, tally_count);
  uint32_t *next = calloc(count, sizeof *next);
  model->pool.failed |= !next;
  if (!model_ok(model) || !next) {
    free(next);
    return NULL;
  }
  *forest = (struct forest){parents, count, node_of_stack, tour, tally_count - 1};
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
    model->stack_forest = forest_create(model, model->callers, model->stack_ids.count, NULL);
  return model->stack_forest;
}
