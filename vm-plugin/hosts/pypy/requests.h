/* What the signal handler has met, and leaves for `upkeep` to describe. Each is asked for once in a
 * while, and not at every sample. All of this is safe in the handler. */
#pragma once

#include "vm-plugin/hosts/pypy/codemap.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/queue.h"

/* The kinds of message. The time of one is that of the first sample that needs them. */
enum { REQUEST_FUNCTION = 1, REQUEST_BLOCK };

enum function_part { PART_NAME, PART_FILE, PART_BYTECODE, PART_LINES, PART_COUNT };

/* The code object may be collected before `upkeep` comes, as a module's body is, and the process
 * may end. So where the handler has it at hand, it announces the function's name itself, and adds
 * that here for finding the source. */
struct function_request {
  struct record header;
  uint64_t id, number;
  uint64_t code;     /* where the object was, or 0 */
  uint64_t function; /* the function's own id, or 0 if the rest is not known */
  uint32_t line, sizes[PART_FILE + 1];
  char texts[2 * FUNCTION_TEXT_MAX]; /* its name and its file; only those are sent */
};

struct block_request {
  struct record header;
  struct block block;
};

extern struct queue pypy_requests;

/* Numbers mean different functions in different processes; this keeps their ids apart. */
extern _Atomic uint64_t pypy_request_salt;

/* Returns an id for a sample to use, which `upkeep` will declare the same as the function's own.
 * `request` has the time, the number and the code, and is scratch from then on. */
uint64_t request_function(struct memory *memory, struct function_request *request);
void request_block(const struct block *block, uint64_t now);

/* Lets the next sample that meets the function ask again. */
void request_retry(const struct function_request *request);

/* A function's own id is its first line, hashed with each piece of each part in turn, and odd. */
enum { HASHED_PIECE = 512, STRING_MOST = 1 << 20 };

/* Where a code object has a part; 0 for a table of lines that we cannot read. */
static inline uint32_t field_of_part(enum function_part part) {
  return (uint32_t[]){pypy.code_name, pypy.code_file, pypy.code_bytecode, pypy.code_lines}[part];
}
