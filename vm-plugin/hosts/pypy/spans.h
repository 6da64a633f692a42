/* Collects the spans of a block, for outline.c and operations.c, which know what is in them. */
#ifndef HOSTS_PYPY_SPANS_H
#define HOSTS_PYPY_SPANS_H

#include "vm-plugin/hosts/pypy/anatomy.h"
#include "vm-plugin/hosts/pypy/functions.h"
#include "vm-plugin/kit/code.h"

struct spans {
  uint64_t code_id;
  const struct block *block;
  const struct block_activation *activations; /* a copy of the block's */
  const struct anatomy *anatomy;

  struct code_writer writer;
  struct position begins; /* the first frame that was added */
};

/* Adds a frame outside those that the next span has so far. A NULL function is left out. */
void pypy_spans_add_frame(struct spans *spans, struct python_function *function,
                          struct position lines);
void pypy_spans_add_step(struct spans *spans, struct python_function *function, uint32_t line,
                         struct text bytecode);

/* Completes the span that begins at that offset in the block. */
void pypy_spans_add(struct spans *spans, uint32_t offset);

/* Adds the spans of what follows the body. A slow path is part of what jumps to it. */
void pypy_spans_finish(struct spans *spans);

#endif
