/* Keeps the program's data out of the text of operations. PyPy prints no strings there, but it does
 * print the numbers that it has folded them into. */
#ifndef HOSTS_PYPY_LITERALS_H
#define HOSTS_PYPY_LITERALS_H

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"
#include "protocol/base/map.h"

/* The numbers that are written in the source of a trace. Start from {0}. */
struct literals {
  struct map digits; /* by their hash */
};

/* `number` is written as PyPy writes it in an operation. */
void pypy_literals_add(struct literals *literals, struct text number);
void pypy_literals_free(struct literals *literals);

/* Appends an operation, with <int> or <float> for each argument that is a number but no literal. */
void pypy_literals_write(const struct literals *literals, struct text operation,
                         struct buffer *out);

#endif
