/* Copies of what we need of code objects. A function's id is a hash of that, so it is the same in
 * every worker. Under LOCK_UPKEEP; a function is valid until pypy_functions_trim. */
#pragma once

#include "vm-plugin/hosts/pypy/stack.h"

struct python_function {
  uint64_t id;
  uint32_t line, last_line;
  struct text parts[PART_COUNT];
  uint64_t described_for; /* the code whose records last got it */
  size_t run_count;
  struct line_run runs[]; /* none is empty; the bytes of the parts follow */
};

/* Each gives NULL if it finds none. `code` is where compiled code holds the object, or 0. */
struct python_function *pypy_function_make(const struct text parts[PART_COUNT], uint32_t line);
struct python_function *pypy_function_by_id(uint64_t id);
struct python_function *pypy_function_by_number(uint64_t number, uint64_t code);

/* The least and greatest line of the bytecode from one position to another; both 0 if not known. */
struct position pypy_function_lines(const struct python_function *function, uint32_t from,
                                    uint32_t to);

/* Appends its RECORD_FUNCTION, and reports its source. */
void pypy_function_describe(const struct python_function *function, struct buffer *records);

/* Reports what the function is that the signal handler has asked about. */
void pypy_function_answer(const struct function_request *request);

/* A reader for which the kernel makes every copy, or NULL if there are no descriptors to spare. */
struct memory *heap_open(void);

/* Call it before the lock is released. It closes that reader, drops the source files that were
 * read, and forgets all functions if they take too much room. */
void pypy_functions_trim(void);
