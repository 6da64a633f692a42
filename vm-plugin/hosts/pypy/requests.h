/* What the signal handler has met, and leaves for `upkeep` to describe. Safe in the handler. */
#ifndef HOSTS_PYPY_REQUESTS_H
#define HOSTS_PYPY_REQUESTS_H

#include "vm-plugin/hosts/pypy/codemap.h"
#include "vm-plugin/kit/queue.h"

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

/* Returns an id for a sample to use, which `upkeep` will declare the same as the function's own. */
uint64_t pypy_request_function(uint64_t number, uint64_t code, uint64_t now);
/* Lets the next sample that meets the function ask again. */
void pypy_request_retry(const struct function_request *request);
void pypy_request_block(const struct block *block, uint64_t now);

#endif
