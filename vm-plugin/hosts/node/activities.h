/* Tells V8's collector and compilers from the rest of it, on any thread. A sample belongs to the
 * innermost of their functions on its stack, whatever helper that has called. */
#pragma once

#include "vm-plugin/kit/frames.h"

struct activity {
  uint64_t start, end;
  enum category category;
};

/* They ascend, and do not change once the count is set. */
extern const struct activity *activities;
extern _Atomic size_t activity_count;

/* Reads the symbols of the library that holds `inside`. Call it once, under LOCK_UPKEEP. */
void activities_find(const void *inside);
