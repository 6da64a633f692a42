/* The views as an export or one side of a diff uses them. */
#pragma once

#include "analysis/views/view.h"

/* Locks the profile, selects the samples that pass the filters in `query`, and calls `work`, which
 * is written as view.h describes. The query's other parameters are left to the caller. */
typedef void view_work(struct view *view, void *context);
vmscope_status view_run(int64_t profile, const struct query *query, view_work *work, void *context,
                        vmscope_rows **rows);

/* Adds the notes that every view has: the profile's own, losses, cost, and why it may be empty. */
void view_add_common_notes(struct view *view);

/* For each function, the commonest failure of the attempts to compile that began in it and never
 * succeeded, as "file:line: reason", or NULL. In the view's pool; NULL on failure. */
const char *const *abort_reasons_by_function(struct view *view);
