/* What the prompt needs to know of opening rows, beside the primitive in analysis.h. */
#ifndef ANALYSIS_BROWSER_ROW_QUERY_H
#define ANALYSIS_BROWSER_ROW_QUERY_H

#include <stdbool.h>

/* Whether analysis_row_query takes this as its `how`. */
bool row_way_exists(const char *how);

#endif
