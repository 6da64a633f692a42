/* The row of the primitives `status` and `remote_status`. */
#pragma once

#include "protocol/stream/records.h"

/* They differ in their last column, whose name must be static. */
vmscope_status status_rows(bool is_running, const struct totals *totals, const char *last_name,
                           int64_t last_value, vmscope_rows **result);
