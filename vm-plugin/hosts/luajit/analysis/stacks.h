/* The stack of inlined calls that a stretch of a trace's code has, given the steps that it may have
 * been compiled from. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/recorded_trace.h"

struct stack_limits {
  uint32_t root; /* frames below it are on the Lua stack by then, and are left out */
  /* A built-in that became a few instructions, as bit.band does, is like an operator, and has no
   * frame. It has one around a call. */
  bool has_call;
};

/* Adds to the open span the frames that all of the steps have, with a range of lines where they
 * differ. `steps` are at least one index. */
void stacks_add_common(struct code_writer *writer, const struct recorded_trace *trace,
                       const uint32_t *steps, size_t count, struct stack_limits limits);

/* Any of a function's lines. That is no line if it has only one, which would look exact. */
struct position stacks_anywhere_in(const struct inlined_call *call);

/* Where in the program a step is: for one in a built-in, the line that called it. */
struct position stacks_position_of(const struct recorded_trace *trace, const struct step *step);
