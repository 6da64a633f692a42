/* A tree that tallies hang from, and the walk that gives totals in time linear in its size. */
#ifndef PROTOCOL_VIEWS_FOREST_H
#define PROTOCOL_VIEWS_FOREST_H

#include "protocol/views/model.h"

struct forest_stop {
  uint32_t tally, node;
};

struct forest {
  const uint32_t *parents; /* each smaller than its child; node 0 is above the roots */
  uint32_t node_count;
  struct forest_stop *tour; /* every tally, with those of any subtree together */
  uint32_t stop_count;
};

/* Hangs each tally from `node_of_stack[its stack]`, or with NULL from the stack itself. The result
 * is the model's, or NULL. */
const struct forest *forest_create(struct model *model, const uint32_t *parents, uint32_t count,
                                   const uint32_t *node_of_stack);

/* The forest of the stacks as they were recorded, or NULL. */
const struct forest *forest_of_stacks(struct model *model);

/* Calls `visit` for each tally that has samples in `amounts`. By then, `cross` has entered (+1)
 * just the nodes from that tally's up to its root, and left (-1) all others. It ends outside all.
 */
static inline void forest_walk(const struct forest *forest, const struct amount *amounts,
                               void (*cross)(void *context, uint32_t node, int direction),
                               void (*visit)(void *context, uint32_t tally), void *context) {
  uint32_t at = 0;
  for (uint32_t i = 0; i < forest->stop_count; i++) {
    struct forest_stop stop = forest->tour[i];
    if (!amounts[stop.tally].samples) continue;
    for (uint32_t to = stop.node; at != to;) {
      uint32_t *lower = at > to ? &at : &to;
      cross(context, *lower, at > to ? -1 : 1);
      *lower = forest->parents[*lower];
    }
    at = stop.node;
    visit(context, stop.tally);
  }
  for (; at; at = forest->parents[at]) cross(context, at, -1);
}

#endif
