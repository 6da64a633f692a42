/* Keeps V8's cache of compiled scripts from growing without bound.
 *
 * From Node 20 on, V8 drops a script or an eval from that cache only when it frees the idle
 * bytecode. It never frees bytecode that has its own entry stub, which our switch gives to all. So
 * the cache is emptied whenever much has been added, as V8 itself does when memory is short. */
#pragma once

#include <stdint.h>

/* Call it in `preload`. */
void cache_find_functions(void);

/* Adds a new script of `length` letters to the isolate's `total`. Only for its own thread. */
void cache_add_script(uint64_t *total, uint64_t length);
