/* Gives the C functions that Lua calls the names that Lua has for them, such as lpeg.match. The
 * analysis uses such a name where the library's own symbols have none.
 *
 * The signal handler asks for a name. The answer is looked for in the state's modules and named
 * metatables, by reads that the kernel copies, since the program goes on changing them. */
#pragma once

#include "vm-plugin/hosts/luajit/frames.h"
#include "vm-plugin/kit/queue.h"

enum { FIELD_NAME_MAX = 64 };

struct c_function_request {
  struct record header;
  uint64_t address, registry;
  char field[FIELD_NAME_MAX]; /* what its caller called it, for lack of better; may be empty */
};
extern struct queue c_function_requests;
extern _Atomic bool c_functions_are_wanted; /* set after a request is sent */

/* In the signal handler, for a C function whose caller's frame, the interpreter's, was added last.
 * `key` is the field that it was called by, or 0. */
void c_function_add_frame(struct walk *walk, uint64_t global, uint64_t closure, uint64_t key);

/* Answers the requests so far. Under LOCK_UPKEEP. */
void c_functions_answer(void);

/* Call it while the tables of a state that is closing are still there. It takes LOCK_UPKEEP. */
void c_functions_answer_now(void);
