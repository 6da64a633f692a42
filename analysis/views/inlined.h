/* Time that may belong to inlined functions.
 *
 * A JIT may be unable to split a run of instructions between a function and those that it inlined.
 * Such time counts for the caller, which is certain, and is an upper bound for the others. */
#ifndef ANALYSIS_VIEWS_INLINED_H
#define ANALYSIS_VIEWS_INLINED_H

#include "analysis/views/view.h"

/* For each function, the weight of the selected samples that may be its own but are not known to
 * be. In the view's pool, or NULL. `most`, unless NULL, gets the function with the most, or 0. */
const uint64_t *inlined_uncertain_weights(struct view *view, uint32_t *most);

/* A format for the share and the name of that function. */
#define INLINED_NOTE                                                                               \
  "Some time cannot be split between a function and those inlined into it, and counts for the"     \
  " caller: up to %.1f%% more may belong to %s."

#endif
