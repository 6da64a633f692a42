#include "protocol/base/clock.h"
#include "vm-plugin/hosts/luajit/traces.h"

#include <stdlib.h>

enum { INLINED_MAX = 128, BYTECODES_SEARCHED = 1 << 16 };

static void push_call(struct trace_log *log, const struct vm_function *function, uint32_t base) {
  struct inlined_call call = {*function, function_id(NULL, function, log->now, &log->scratch),
                              log->current, log->line, base};
  buffer_add(&log->calls, &call, sizeof call);
  if (!log->calls.failed) log->current = (int32_t)(log->calls.size / sizeof call) - 1;
}

static void pop_call(struct trace_log *log) {
  log->line = log_call(log, log->current)->caller_line;
  log->current = log_call(log, log->current)->caller;
}

static void reset(struct trace_log *log, unsigned number, uint32_t root) {
  buffer_reset(&log->calls);
  buffer_reset(&log->steps);
  log->now = clock_now();
  log->number = number;
  log->current = NO_CALL;
  log->line = 0;
  log->root = root;
}

void log_skip(struct trace_log *log) { reset(log, 0, 0); }

void log_begin(struct trace_log *log, unsigned number, uint64_t stack, uint64_t base,
               unsigned inherited) {
  uint64_t root = base - (uint64_t)inherited * SLOT;
  reset(log, number, (uint32_t)(root - stack));
  struct lua_frame frames[INLINED_MAX], frame = {.base = base};
  size_t count = 0;
  while (frame.base > root && count < INLINED_MAX) {
    enum frame_exit exit = frame_leave(NULL, &frame, stack);
    if (exit == EXIT_TO_LUA) frames[count++] = frame;
    if (exit != EXIT_TO_LUA && exit != EXIT_TO_TWIN) break;
  }
  while (count-- > 0) {
    struct vm_function function;
    if (!frame_function(NULL, frames[count].base, &function)) continue;
    push_call(log, &function, (uint32_t)(frames[count].base - stack));
    log->line = function_line(NULL, &function, frames[count].pc);
  }
}

static void add_step(struct trace_log *log, uint64_t pc, uint32_t first_ir) {
  if (log->current == NO_CALL) return;
  log->line = function_line(NULL, &log_call(log, log->current)->function, pc);
  struct step step = {log->current, log->line, first_ir, log->root, pc};
  buffer_add(&log->steps, &step, sizeof step);
}

/* Only a function's header begins a new call. Within one call, varargs may still move the base. */
static bool is_same_call(const struct trace_log *log, const struct lj_recorder *recorder) {
  return log->current != NO_CALL && recorder->prototype &&
         log_call(log, log->current)->function.address == recorder->prototype &&
         recorder->pc != recorder->prototype + sizeof(struct lj_prototype);
}

void log_step(struct trace_log *log, const struct lj_recorder *recorder, uint32_t base,
              uint32_t first_ir) {
  while (log->current != NO_CALL && log_call(log, log->current)->base > base) pop_call(log);
  if (base < log->root) log->root = base;
  bool is_first = log->steps.size == 0; /* a side trace may begin in a recursive call */
  if (!is_first && is_same_call(log, recorder)) {
    ((struct inlined_call *)log->calls.data)[log->current].base = base;
  } else {
    if (log->current != NO_CALL && log_call(log, log->current)->base == base) pop_call(log);
    struct vm_function function;
    if (function_read(NULL, recorder->function, &function)) push_call(log, &function, base);
  }
  add_step(log, recorder->prototype ? recorder->pc : 0, first_ir);
}

uint64_t snapshot_place(const struct lj_trace *trace, unsigned index) {
  const struct lj_snapshot *snapshot = &trace->snapshots[index];
  return vm_u64(NULL, (uintptr_t)(trace->map + snapshot->map_index + snapshot->entry_count));
}

/* A function's header is its only bytecode of that kind, and its prototype comes just before. */
static bool find_function(struct memory *memory, uint64_t pc, struct vm_function *function) {
  uint64_t header = pc;
  uint32_t bytecode = 0;
  for (int i = 0;
       i < BYTECODES_SEARCHED && memory_read(memory, header, &bytecode, sizeof bytecode) &&
       bytecode_op(bytecode) < layout.first_header;
       i++)
    header -= sizeof bytecode;
  return function_read(memory, header - sizeof(struct lj_prototype), function) &&
         function_holds(function, pc);
}

void log_from_snapshots(struct trace_log *log, const struct lj_trace *trace) {
  reset(log, 0, 0);
  struct memory memory;
  memory_begin(&memory, NULL);
  for (unsigned i = 0; i < trace->snapshot_count; i++) {
    uint64_t place = snapshot_place(trace, i);
    struct vm_function function;
    log->current = NO_CALL;
    if (find_function(&memory, place >> 8, &function)) push_call(log, &function, place & 0xff);
    struct step step = {log->current, 0, trace->snapshots[i].first_ir, 0, place >> 8};
    buffer_add(&log->steps, &step, sizeof step);
  }
}

void log_free(struct trace_log *log) {
  buffer_free(&log->calls);
  buffer_free(&log->steps);
  code_writer_free(&log->writer);
  buffer_free(&log->work);
  free(log);
}
