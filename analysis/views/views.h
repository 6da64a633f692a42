/* Runs a view, or work that needs what a view has, such as an export or one side of a diff. */
#ifndef ANALYSIS_VIEWS_VIEWS_H
#define ANALYSIS_VIEWS_VIEWS_H

#include "analysis/views/view.h"

/* Locks the profile, selects the samples that pass the filters in `query`, and calls `work`, which
 * is written as view.h describes. The query's other parameters are left to the caller. */
typedef void view_work(struct view *view, void *context);
vmscope_status view_run(int64_t profile, const struct query *query, view_work *work, void *context,
                        vmscope_rows **rows);

#endif
