/* The call tree: the stacks as the program's author thinks of them, with functions for frames.
 *
 * Machinery (the VM's own frames) is left out, unless it reaches up to the root or to a cut, so
 * that nothing else says what was running. */
#ifndef ANALYSIS_VIEWS_CALL_TREE_H
#define ANALYSIS_VIEWS_CALL_TREE_H

#include "analysis/views/ranking.h"

struct call_tree {
  const struct forest *forest;
  const uint32_t *functions; /* by node */
};

/* The model's call tree, or NULL. */
const struct call_tree *call_tree_of(struct model *model);

static inline uint32_t call_tree_node(const struct model *model, uint32_t tally) {
  return model->call_tree->forest->node_of_stack[model->tallies[tally].stack];
}

/* The function whose self time a tally is. */
static inline uint32_t call_tree_function(const struct model *model, uint32_t tally) {
  return model->call_tree->functions[call_tree_node(model, tally)];
}

/* Ranks all functions. */
bool rank_functions(struct view *view, struct ranking *ranking);

#endif
