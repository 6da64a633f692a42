/* Maps a block to the source by the list of operations that PyPy gives its compile hook.
 *
 * The list has the bytecode that each operation came from, but the offset of only a few. The guards
 * and the codemap give more, and a span runs from one known offset to the next. */
#ifndef HOSTS_PYPY_OPERATIONS_H
#define HOSTS_PYPY_OPERATIONS_H

#include "vm-plugin/hosts/pypy/spans.h"

/* Adds the spans of the body. Each line of `listing` is an operation, "OFFSET TEXT" with 0 for an
 * offset that is not known; the start of a bytecode, "@DEPTH FUNCTION POSITION TEXT"; or a number
 * that is written in the source, "=NUMBER". */
void pypy_operations_describe(struct spans *spans, const char *listing);

#endif
