/* Keeps the reported code in step with the codemap. Under LOCK_UPKEEP.
 *
 * PyPy tells nobody when it frees code, and its compile hook may be off or miss a block. So the
 * codemap is read through now and then. A block that was sampled is reported at once, as of its
 * first sample; the others as time allows. */
#pragma once

#include "vm-plugin/hosts/pypy/anatomy.h"
#include "vm-plugin/hosts/pypy/functions.h"
#include "vm-plugin/kit/code.h"

/* What the compile hook says of a block. */
struct compilation {
  const char *driver;  /* the name of the VM's loop that was traced */
  const char *listing; /* as pypy_operations_describe takes it */
};

/* From the compile hook: the block that holds `address` was made at `time`. */
void pypy_blocks_compiled(uint64_t address, uint64_t time, const struct compilation *compilation);

/* Notes that a block was sampled, for the next update. */
void pypy_blocks_request(const struct block_request *request);

/* Reports those, and spends about `allowance` nanoseconds on others. `is_thorough` reads the
 * codemap now, and does not wait for the compile hook to describe the newest blocks. */
void pypy_blocks_update(uint64_t allowance, bool is_thorough);

/* ---- Spans, in spans.c and operations.c ----
 *
 * Maps a block's machine code to the source. Fill in a `struct spans`, call pypy_outline_describe
 * or pypy_operations_describe, then pypy_spans_add_delegators and pypy_spans_finish. */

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

/* In delegation.c: adds to the spans so far the frames that wait in `yield from` or `await`. */
void pypy_spans_add_delegators(struct spans *spans);
bool pypy_may_be_delegating(const struct resume_frame *frame);
bool pypy_can_be_resumed(const struct python_function *function);

/* Adds the spans of what follows the body. A slow path is part of what jumps to it. */
void pypy_spans_finish(struct spans *spans);

/* The line of the bytecode that runs just before a position; 0 if there is more than one. */
uint32_t pypy_line_before(const struct python_function *function, uint32_t position);

/* Adds the spans of the body, from the codemap and the guards alone. */
void pypy_outline_describe(struct spans *spans);

struct outline_frame {
  struct python_function *function; /* NULL if not known */
  uint32_t position;
};

/* The Python frames that are active when the block is entered, outermost first. */
size_t pypy_outline_entry(const struct spans *spans, struct outline_frame frames[INLINED_MAX]);

/* In operations.c: adds the spans of the body from the compile hook's list. Each line of `listing`
 * is an operation, "OFFSET TEXT" with 0 for an offset that is not known; the start of a bytecode,
 * "@DEPTH FUNCTION POSITION TEXT"; or a number that is written in the source, "=NUMBER". */
void pypy_operations_describe(struct spans *spans, const char *listing);
