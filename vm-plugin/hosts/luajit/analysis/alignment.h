/* Which IR operation each machine instruction of a trace was generated for. LuaJIT keeps that only
 * at snapshots, so the instructions between them are parsed against the IR. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/trace.h"

/* A run of instructions, which ends where the next begins. They were generated for one of the
 * references from `first_ir` to `last_ir`: for exactly one if every reading of the code agrees.
 * IR_BIAS stands for the trace's head, and `ir_end` for its tail. */
struct aligned_run {
  uint32_t offset;
  uint32_t first_ir, last_ir;
};

/* Appends the runs, which cover the code from offset 0 on. Neither their `first_ir` nor their
 * `last_ir` ever falls. Code that cannot be parsed keeps the range of its snapshot. */
void trace_align(const struct compiled_trace *trace, struct buffer *runs);

/* Whether the operation can have instructions of its own. The head and the tail are no operations.
 * A lookup and the test of its result are assembled as one, which counts as the HREF's. */
bool ir_may_have_code(const struct compiled_trace *trace, uint32_t reference);
