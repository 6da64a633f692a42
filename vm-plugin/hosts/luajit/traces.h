/* Reports a state's traces as generated code. traces.c hears of them from the VM, trace_log.c notes
 * what each is recorded from, spans.c maps its machine code to that, and listing.c writes the text.
 * All of it runs on the thread that runs the state, and only where the layout is known. */
#pragma once

#include "protocol/base/map.h"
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

enum { NO_CALL = -1 };

/* One activation of a function. A caller comes before its callees. */
struct inlined_call {
  struct vm_function function;
  uint64_t id;
  int32_t caller;
  uint32_t caller_line;
  uint32_t base; /* its place in the Lua stack */
};

struct step {
  int32_t call;
  uint32_t line;
  uint32_t first_ir;
  uint32_t root; /* the base of the outermost frame that the trace stands for at this point */
  uint64_t pc;   /* 0 in a built-in */
};

struct trace_log {
  uint64_t now;
  unsigned number; /* of the trace; 0 if the log is of none */
  uint64_t thread; /* that it is recorded in */
  struct buffer calls, steps;
  int32_t current;
  uint32_t line, root; /* as of the latest step */
  /* Kept from one trace to the next, so that reporting one allocates little. */
  struct code_writer writer;
  struct buffer work;
  struct function_scratch scratch;
};

static inline const struct inlined_call *log_call(const struct trace_log *log, int32_t index) {
  return (const struct inlined_call *)log->calls.data + index;
}

/* `base` is the running function's, in the stack that begins at `stack`. A side trace begins
 * `inherited` slots above the frame of its root. */
void log_begin(struct trace_log *log, unsigned number, uint64_t stack, uint64_t base,
               unsigned inherited);
void log_step(struct trace_log *log, const struct lj_recorder *recorder, uint32_t base,
              uint32_t first_ir);

/* Empties the log, for a trace whose recording is not followed. */
void log_skip(struct trace_log *log);

/* For a trace that was compiled before its state was entered: makes up a log from its snapshots,
 * which say only where it would resume. */
void log_from_snapshots(struct trace_log *log, const struct lj_trace *trace);

/* The bytecode at which a snapshot resumes, shifted left by 8, and the slots of inlined calls. */
uint64_t snapshot_place(const struct lj_trace *trace, unsigned index);

/* In spans.c: maps the trace to its source by the log, and adds the spans to log->writer. */
void spans_describe(struct trace_log *log, const struct lj_trace *trace);

void log_free(struct trace_log *log);

/* ---- Listings ----
 *
 * Bytecode and IR as text, much as jit.dump shows them. This runs for every trace that is compiled,
 * so it writes its own digits. */

/* Adds the bytecode at `pc` as a step of the open span of log->writer. `pc` is 0 for a built-in. */
void listing_add_step(struct trace_log *log, const struct inlined_call *call, uint64_t pc,
                      uint32_t line);

/* The strings and numbers that are written in the source of a trace; its other constants come from
 * the heap, and must stay out of the profile. It searches each bytecode of the log, and all of each
 * short function in it. What it misses is only not shown. Free the result with map_free. */
struct map listing_find_literals(const struct trace_log *log);

/* Appends the operations, one a line. A constant that is not among the `literals` is shown by its
 * type, as <str>. */
void listing_add_ir(struct buffer *text, const struct map *literals, const struct lj_trace *trace,
                    uint32_t from, uint32_t to);

/* False for what the compiler adds by itself, and for what it has removed. */
bool ir_is_from_bytecode(const struct lj_ir *ir);
bool ir_is_loop(const struct lj_ir *ir);
bool ir_is_line_mark(const struct lj_ir *ir);
