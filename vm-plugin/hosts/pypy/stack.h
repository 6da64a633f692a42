/* Adds Python frames to a sample. All of this is safe in the signal handler. */
#pragma once

#include "vm-plugin/hosts/pypy/codemap.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/queue.h"

extern const struct host pypy_host;

/* kit/host.h has the contracts of these three. */
bool pypy_stack_visit(struct walk *walk, bool is_in_library);
bool pypy_stack_recover(struct walk *walk);
void pypy_stack_finish(struct walk *walk);

/* The line of a position in a code object on the heap, or 0. */
uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position);

/* ---- What the handler has met, and leaves for `upkeep` to describe ---- */

/* The kinds of message. The time of one is that of the first sample that needs them. */
enum { REQUEST_FUNCTION = 1, REQUEST_BLOCK };

struct function_request {
  struct record header;
  uint64_t id, number;
  uint64_t code; /* where the object was, or 0 */
};

struct block_request {
  struct record header;
  struct block block;
};

extern struct queue pypy_requests;

/* Numbers mean different functions in different processes; this keeps their ids apart. */
extern _Atomic uint64_t pypy_request_salt;

/* Lets the next sample that meets the function ask again. */
void pypy_request_retry(const struct function_request *request);
