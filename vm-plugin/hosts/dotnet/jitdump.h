/* Has the runtime write a jitdump, and takes its records on their way to the file.
 *
 * Only the jitdump has precompiled methods. But .NET 10 gives up on it at the first block of stubs
 * that it has only reserved, and writes it while the collector may wait. So no record is written.
 * The switch is in the environment from now until the runtime opens the file, which is before any
 * of the program's code runs. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* The runtime has not started. */
bool jitdump_turn_on(const struct runtime_library *runtime);
