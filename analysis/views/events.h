/* What the JIT gave up on, for a diff. */
#ifndef ANALYSIS_VIEWS_EVENTS_H
#define ANALYSIS_VIEWS_EVENTS_H

#include "analysis/views/view.h"

/* For each function, the commonest failure of the attempts that began in it and never succeeded, as
 * "file:line: reason", or NULL. In the view's pool; NULL on failure. */
const char *const *abort_reasons_by_function(struct view *view);

#endif
