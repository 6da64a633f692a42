/* Names the function and the line of an interpreter's frame. Safe in the signal handler.
 *
 * A function's id is a hash of its name, file and lines, so it is the same in every worker. The
 * handler announces a function itself, since its code object may be gone a moment later, and asks
 * `upkeep` only for the source. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/queue.h"

struct source_request {
  struct record header;
  struct record_function function;
  uint32_t name_size, file_size;
  char texts[2 * FUNCTION_TEXT_MAX]; /* the name and then the file; only those are sent */
};

extern struct queue cpython_requests;

/* The start of a _PyInterpreterFrame. */
struct frame_copy {
  char bytes[FRAME_SIZE_MOST + WORD];
};

static inline uint64_t word_at(const char *bytes, uint32_t offset) {
  uint64_t word;
  memcpy(&word, bytes + offset, sizeof word);
  return word;
}

/* An id's lowest bits. */
enum function_kind {
  FUNCTION_PLAIN = 1,
  FUNCTION_THREAD_START, /* its first variable is the threading.Thread */
  FUNCTION_HIDDEN,       /* CPython's own, which tracebacks leave out too */
  FUNCTION_KINDS
};

/* Gives a FRAME_GUEST, whose id is 0 if the frame has no live code object. */
struct frame cpython_function_of_frame(struct walk *walk, const struct frame_copy *frame,
                                       struct source_request *scratch);

/* The id of what stands in for a function where a thread runs none. */
uint64_t cpython_outside_function(struct walk *walk);
