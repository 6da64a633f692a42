/* V8 maps its built-ins a second time, near each isolate's generated code, but announces only the
 * first place. Samples in a copy are moved there. */
#pragma once

#include "vm-plugin/kit/frames.h"

enum { COPIES_MOST = 64 };

/* The handler may see one that is stale or half written, so it compares the bytes. */
struct builtins_copy {
  _Atomic uint64_t start, size, original;
};
extern struct builtins_copy builtins_copies[COPIES_MOST];
extern _Atomic size_t builtins_copy_count;

/* Looks for copies of parts of the library that holds `inside`. Under LOCK_UPKEEP. */
void builtins_find_copies(const void *inside);
