/* What a trace was recorded from: each bytecode, the inlined calls that it ran in, and how much IR
 * there was by then. The VM keeps none of that, so it is noted as the recorder goes. */
#ifndef HOSTS_LUAJIT_TRACE_LOG_H
#define HOSTS_LUAJIT_TRACE_LOG_H

#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/kit/code.h"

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

void log_free(struct trace_log *log);

#endif
