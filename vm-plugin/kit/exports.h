/* What the loaded libraries export, read from their own tables. Unlike runtime_symbol, this also
 * sees a library that was opened with RTLD_LOCAL, and never waits for a dlopen that is running
 * constructors, so `upkeep` may use it. Call it as you would runtime_search. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* The address of the function or variable in the first library that defines it, or 0. */
uint64_t exports_find(const char *name);

/* The same in one library, which must stay loaded meanwhile. This takes no lock. */
uint64_t exports_find_in(const struct runtime_library *library, const char *name);
