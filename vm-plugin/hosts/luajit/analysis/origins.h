/* Where the IR of a loop's body comes from. The body is an optimised copy of the IR before LOOP,
 * the pre-roll, and only the pre-roll was recorded from bytecode. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/trace.h"

/* The operation `copy` of the body may have been made while `original` was copied. */
struct ir_origin {
  uint32_t copy, original;
};

/* Appends the origins, ordered by `copy` and then by `original`. Each operation of the body has all
 * that cannot be ruled out. LOOP, PHI, RENAME, NOP and what else the loop itself adds have none.
 * If the body cannot be explained, only snapshots rule any out; if over a million pairs are then
 * left, there are none at all. */
void trace_find_origins(const struct compiled_trace *trace, struct buffer *origins);
