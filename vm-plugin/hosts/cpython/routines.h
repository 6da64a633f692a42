/* Finds C functions of a CPython that may be stripped, by their unwind entries and their machine
 * code. Not for the signal handler. What is not found has empty ranges. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"
#include "vm-plugin/kit/runtime.h"

struct routine cpython_routine_at(const struct runtime_library *library, uint64_t address);

/* The function that does every collection: the one, at most two calls from the exported
 * PyGC_Collect at `entry`, that has the message of gc.DEBUG_STATS. */
struct routine cpython_collector(const struct runtime_library *library, uint64_t entry);
