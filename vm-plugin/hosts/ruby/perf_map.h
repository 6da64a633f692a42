/* Takes the perf map of Ruby's JITs on its way to the file, which is then never made.
 *
 * YJIT tells of the file on standard output, opens it anew for each block of code, and ends the
 * program if that or a write fails. So Ruby's own calls for these are replaced. It gets a
 * descriptor that is none, and the lines that it writes there go to the queue of code. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* If this fails, Ruby's files behave as they did. */
bool perf_map_divert(const struct runtime_library *ruby);

/* Says that the JIT has the switch from us. */
void perf_map_expect(void);
