/* Finds the Lua line that called a built-in or a C function in a tail call. Safe in a signal
 * handler.
 *
 * `return string.rep(s, n)` overwrites its function's frame with the built-in's. But the frame
 * under it still shows which call it is in, callees.h tells what that called, and that function's
 * bytecode shows which of its tail calls can lead to the built-in. */
#pragma once

#include "vm-plugin/hosts/luajit/callees.h"

enum { TAIL_CALLS_MAX = 4 };

struct tail_calls {
  bool is_unknown; /* a function that is not among `frames` may have made the last tail call */
  size_t count;    /* 0 if the frame under the built-in's called it */
  struct tail_call {
    uint64_t closure;
    uint32_t line, last_line; /* they differ if several tail calls fit */
  } frames[TAIL_CALLS_MAX];   /* innermost first */
  uint64_t key; /* the field that the built-in was taken from, if the source names it */
};

/* `frame` is that of the built-in. */
struct tail_calls tail_calls_find(struct evaluator *evaluator, struct lua_frame frame,
                                  const struct lj_thread *thread);
