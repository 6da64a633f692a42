/* Time that may belong to inlined functions.
 *
 * A JIT may be unable to split a run of instructions between a function and those that it inlined.
 * Such time counts for the caller, which is certain, and is an upper bound for the others. */
#ifndef ANALYSIS_VIEWS_INLINED_H
#define ANALYSIS_VIEWS_INLINED_H

#include "analysis/views/view.h"

/* For each function, the weight of the selected samples that may be its own but are not known to
 * be. In the view's pool, or NULL. */
const uint64_t *inlined_uncertain_weights(struct view *view);

#endif
