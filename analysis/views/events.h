/* What the JIT gave up on, for others than the view of that. */
#ifndef ANALYSIS_VIEWS_EVENTS_H
#define ANALYSIS_VIEWS_EVENTS_H

#include "analysis/views/view.h"

/* For each function, the commonest failure of the attempts that began in it and never succeeded, as
 * "file:line: reason", or NULL. In the view's pool; NULL on failure. */
const char *const *aborts_obstacles(struct view *view);

#endif
