/* What the prompt needs to know of opening rows, beside the primitive in analysis.h. */
#pragma once

#include <stdbool.h>

/* Whether analysis_row_query takes this as its `how`. */
bool row_way_exists(const char *how);
