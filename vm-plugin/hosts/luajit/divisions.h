/* Where a trace's machine code can be divided so that each part's IR is known: at its line marks if
 * it has them, else at its snapshots. */
#ifndef HOSTS_LUAJIT_DIVISIONS_H
#define HOSTS_LUAJIT_DIVISIONS_H

#include "vm-plugin/hosts/luajit/layout.h"

#include <stddef.h>

/* Where a part begins. A loop's body is a copy of the code before it, less what does not change; a
 * part of it stems from IR between its `earliest` and the next division's `latest`. */
struct division {
  uint32_t code_offset, first_ir;
  uint32_t earliest, latest; /* 0 before the loop */
};

/* The most divisions that a trace can have, with the one after the last. */
static inline size_t divisions_most(const struct lj_trace *trace) {
  return trace->snapshot_count + trace->ir_end - IR_BIAS + 2;
}

/* Each returns the number of parts, and adds a division for the trace's end. One part for each
 * snapshot, in order; or 0 parts if the trace has no marks, or not those that its IR has. */
unsigned divisions_at_snapshots(const struct lj_trace *trace, struct division *divisions);
unsigned divisions_at_marks(const struct lj_trace *trace, struct division *divisions);

#endif
