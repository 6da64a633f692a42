/* Reports a state's traces as generated code. traces.c hears of them from the VM, trace_log.c notes
 * what each is recorded from, and evidence.c copies both for analysis/ to find the lines from.
 * All of it runs on the thread that runs the state, and only where the layout is known. */
#pragma once

#include "vm-plugin/hosts/luajit/evidence.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/kit/code.h"

/* ---- Handlers of the VM's events ----
 *
 * They make no Lua objects, so they never run the collector. Each is a C closure whose first
 * upvalue is its state's handle. The two that report traces have jit.util.traceexitstub as their
 * second. */

int events_on_trace(lua_State *L);
int events_on_record(lua_State *L);
int events_on_parse(lua_State *L);

/* Not a handler: reports the traces that were compiled before the state was entered. */
int events_catch_up(lua_State *L);

/* With the option exact_lines, flushes a state that has traces from before it was entered. */
void traces_follow_options(lua_State *L, struct state *state);

/* All of the state's machine code is gone. */
void traces_remove(struct state *state);

/* ---- The log ----
 *
 * What a trace was recorded from: each bytecode, the inlined calls that it ran in, and how much IR
 * there was by then. The VM keeps none of that, so it is noted as the recorder goes. */

struct trace_log {
  unsigned number;            /* of the trace; 0 if the log is of none */
  uint64_t thread;            /* that it is recorded in */
  struct buffer calls, steps; /* the calls get their ids only when the trace is reported */
  struct buffer functions;    /* a `struct vm_function` for each call */
  int32_t current;
  uint32_t bytecode;   /* of the latest step */
  uint32_t line, root; /* as of the latest step */
  /* Kept from one trace to the next, so that reporting one allocates little. */
  struct code_writer writer;
  struct buffer work, name;
  struct function_scratch scratch;
};

static inline struct inlined_call *log_call(const struct trace_log *log, int32_t index) {
  return (struct inlined_call *)log->calls.data + index;
}

static inline const struct vm_function *log_function(const struct trace_log *log, int32_t index) {
  return (const struct vm_function *)log->functions.data + index;
}

/* `base` is the running function's, in the stack that begins at `stack`. A side trace begins
 * `inherited` slots above the frame of its root. */
void log_begin(struct trace_log *log, unsigned number, const struct lj_recorder *recorder,
               uint64_t stack, uint64_t base, unsigned inherited);
/* Logs the recorder's next bytecode if it is plainly in the same frame as the last. Otherwise it
 * returns false, and log_step must be told the frame's base. */
bool log_continue(struct trace_log *log, const struct lj_recorder *recorder, uint32_t first_ir);
void log_step(struct trace_log *log, const struct lj_recorder *recorder, uint32_t base,
              uint32_t first_ir);

/* For a trace that was compiled before its state was entered: makes up a log from its snapshots,
 * which say only where it would resume. */
void log_from_snapshots(struct trace_log *log, const struct lj_trace *trace);

static inline uint64_t trace_place(const struct lj_trace *trace, unsigned snapshot) {
  return snapshot_place(trace_snapshot(trace, snapshot), trace->map, layout.is_narrow);
}

void log_free(struct trace_log *log);

/* The 32 bits by which a trace's code reaches an offset in the global state: a distance from r14,
 * or without GC64, an address. */
static inline int32_t state_operand(const struct state *state, uint64_t offset) {
  return (int32_t)(layout.is_narrow ? state->global + offset : offset - layout.dispatch);
}

/* Adds the trace and the state's log to its writer. `functions` has the ids of the log's functions.
 */
void evidence_add(const struct state *state, const struct lj_trace *trace, struct text functions);
