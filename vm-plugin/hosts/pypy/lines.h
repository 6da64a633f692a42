/* Reads a code object's co_lnotab: pairs of an unsigned step in the bytecode and a signed step in
 * the lines. Safe in a signal handler. */
#ifndef HOSTS_PYPY_LINES_H
#define HOSTS_PYPY_LINES_H

#include "vm-plugin/hosts/pypy/layout.h"

/* The bytecode from `position` up to the next step is on `line`. Start from {0, first line}. */
struct line_cursor {
  uint32_t position, line;
};

/* Takes the steps that begin at or before `position`. Returns false if it took all. */
static inline bool line_advance(struct line_cursor *cursor, const void *steps, size_t size,
                                uint32_t position) {
  for (const uint8_t *step = steps; size >= 2; step += 2, size -= 2) {
    if (cursor->position + step[0] > position) return true;
    cursor->position += step[0];
    cursor->line += (uint32_t)(int8_t)step[1];
  }
  return false;
}

/* The line of a position in a code object on the heap, or 0. */
uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position);

#endif
