/* Which of a function's bytecodes can have run between two places in a trace. A trace only goes
 * forward, except at the jump that closes a loop. This reads Python 3.9's bytecode. */
#ifndef HOSTS_PYPY_BYTECODE_H
#define HOSTS_PYPY_BYTECODE_H

#include "protocol/base/cursor.h"

struct bytecode_range {
  uint32_t first, last;
};

/* Either place may be NO_POSITION. `stays_in_loop` says that the trace goes round a loop of this
 * function, and so never leaves the outermost one. */
struct bytecode_range bytecode_between(struct text bytecode, uint32_t from, uint32_t to,
                                       bool stays_in_loop);

#endif
