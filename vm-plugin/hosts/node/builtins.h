/* V8 maps its built-ins a second time, near each isolate's generated code, and announces only one
 * of the places. Samples and announcements in a copy are moved to the first place. */
#pragma once

#include "vm-plugin/kit/code_map_reader.h"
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

/* Moves a built-in that is announced in a copy, as Node 22 does. Under LOCK_UPKEEP. */
void builtins_amend(const void *inside, struct load *load);
