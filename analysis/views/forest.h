/* A forest is a set of trees, of stacks or of calls, with each tally attached to one node. Walking
 * it depth first gives the total of every key on the stacks, in time linear in its size. */
#pragma once

#include "analysis/views/model.h"

struct forest_stop {
  uint32_t tally, node;
};

struct forest {
  const uint32_t *parents; /* each smaller than its child; node 0 is above the roots */
  uint32_t node_count;
  const uint32_t *node_of_stack; /* NULL if the nodes are the stacks */
  struct forest_stop *tour;      /* every tally, with those of any subtree together; then zeros */
  uint32_t stop_count;
  const uint32_t *functions; /* by node, in the call tree; else NULL */
};

static inline uint32_t forest_node(const struct forest *forest, const struct model *model,
                                   uint32_t tally) {
  uint32_t stack = model->tallies[tally].stack;
  return forest->node_of_stack ? forest->node_of_stack[stack] : stack;
}

/* The forest of the stacks as they were recorded, or NULL. */
const struct forest *forest_of_stacks(struct model *model);

/* A walk visits memory out of order, and would be bound by cache misses. So all that it needs about
 * nodes and tallies is first put into these compact arrays, from which it prefetches. */
struct forest_marks {
  const uint32_t *of_node;  /* 0 for a node that does not matter */
  const uint32_t *of_tally; /* 0 for a tally to skip */
  const struct amount *amounts;
};

/* Calls `visit` for each marked tally. By then, `cross` has entered (+1) just the marked nodes from
 * that tally's up to its root, and left (-1) all others. It ends outside all of them. */
static inline void forest_walk(const struct forest *forest, struct forest_marks marks,
                               void (*cross)(void *context, uint32_t mark, int direction),
                               void (*visit)(void *context, uint32_t mark, struct amount amount),
                               void *context) {
  enum { AHEAD = 16 };
  uint32_t at = 0;
  for (uint32_t i = 0; i <= forest->stop_count; i++) {
    if (i + AHEAD < forest->stop_count) {
      struct forest_stop later = forest->tour[i + AHEAD];
      __builtin_prefetch(&marks.of_tally[later.tally]);
      __builtin_prefetch(&marks.amounts[later.tally]);
      __builtin_prefetch(&marks.of_node[later.node]);
      __builtin_prefetch(&forest->parents[later.node]);
    }
    struct forest_stop stop = forest->tour[i];
    if (stop.tally && !marks.of_tally[stop.tally]) continue;
    for (uint32_t to = stop.node; at != to;) {
      uint32_t node = at > to ? at : to;
      if (marks.of_node[node]) cross(context, marks.of_node[node], node == at ? -1 : 1);
      if (node == at)
        at = forest->parents[node];
      else
        to = forest->parents[node];
    }
    at = stop.node;
    if (stop.tally) visit(context, marks.of_tally[stop.tally], marks.amounts[stop.tally]);
  }
}

/* ---- The call tree ---- */

/* The stacks as the program's author thinks of them, with functions for frames.
 *
 * Machinery (the VM's own frames) is left out, unless it reaches up to the root or to a cut, so
 * that nothing else says what was running. */

/* The model's call tree, or NULL. */
const struct forest *call_tree_of(struct model *model);

static inline uint32_t call_tree_node(const struct model *model, uint32_t tally) {
  return model->call_tree->node_of_stack[model->tallies[tally].stack];
}

/* The function whose self time a tally is. */
static inline uint32_t call_tree_function(const struct model *model, uint32_t tally) {
  return model->call_tree->functions[call_tree_node(model, tally)];
}
