/* Changes a few bytes of a loaded library, to have the VM call a function of ours. Each page gets
 * its protection back. patch_bytes is for a host's `preload`, where the process has one thread.
 * patch_import changes only whole words, and so may be called while other threads run. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* Returns false, with nothing changed, if the bytes may not be written. */
bool patch_bytes(const struct runtime_library *library, uint64_t address, const void *bytes,
                 size_t size);

/* Has this library alone call `ours` in place of a function that it imports. Returns false if it
 * imports none of that name. */
bool patch_import(const struct runtime_library *library, const char *name, const void *ours);
