#include "vm-plugin/hosts/luajit/traces.h"

#include <stdlib.h>

enum { INLINED_MAX = 128, BYTECODES_SEARCHED = 1 << 16 };

static bool is_builtin(const struct vm_function *function) {
  return function->builtin != BUILTIN_LUA || function->prototype.first_line < 0;
}

static void push_call(struct trace_log *log, const struct vm_function *function, uint32_t base) {
  struct inlined_call call = {.caller = log->current,
                              .caller_line = log->line,
                              .base = base,
                              .builtin = (uint16_t)function->builtin,
                              .is_builtin = is_builtin(function)};
  const struct lj_prototype *prototype = &function->prototype;
  if (!call.is_builtin && prototype->lines) {
    call.line = prototype->first_line ? (uint32_t)prototype->first_line : 1;
    call.last_line = (uint32_t)(prototype->first_line + prototype->line_count);
  }
  buffer_add(&log->functions, function, sizeof *function);
  log->calls.failed |= log->functions.failed;
  if (!log->calls.failed) buffer_add(&log->calls, &call, sizeof call);
  if (!log->calls.failed) log->current = (int32_t)(log->calls.size / sizeof call) - 1;
}

static void pop_call(struct trace_log *log) {
  log->line = log_call(log, log->current)->caller_line;
  log->current = log_call(log, log->current)->caller;
}

static void reset(struct trace_log *log, unsigned number, uint32_t root) {
  buffer_reset(&log->calls);
  buffer_reset(&log->functions);
  buffer_reset(&log->steps);
  log->bytecode = 0;
  log->number = number;
  log->current = NO_CALL;
  log->line = 0;
  log->root = root;
}

static void add_step(struct trace_log *log, uint64_t pc, uint32_t first_ir) {
  struct step step = {
      .call = log->current, .root = log->root, .index = NO_BYTECODE, .first_ir = first_ir};
  const struct vm_function *function = step.call == NO_CALL ? NULL : log_function(log, step.call);
  if (function && function_holds(function, pc)) {
    step.line = function_line(NULL, function, pc);
    step.index = (uint32_t)((pc - function_bytecode(function)) / sizeof step.bytecode);
    step.bytecode = vm_u32(NULL, pc);
    step.modes = layout.bytecode_modes[bytecode_op(step.bytecode)];
    uint64_t constants = function->prototype.constants;
    uint64_t operand = bytecode_last(step.modes, step.bytecode);
    if (mode_of_last(step.modes) == OPERAND_NUMBER)
      step.constant = vm_u64(NULL, constants + operand * SLOT);
    if (mode_of_last(step.modes) == OPERAND_STRING)
      step.constant = prototype_object(NULL, &function->prototype, operand);
  }
  log->line = step.line;
  log->bytecode = step.bytecode;
  buffer_add(&log->steps, &step, sizeof step);
}

/* The limit and the stride of a `for` are loaded before its trace begins. As steps that add no IR,
 * they count among its literals. */
static void add_loop_bounds(struct trace_log *log, uint64_t pc) {
  uint32_t bytecode = vm_u32(NULL, pc);
  if (bytecode_op(bytecode) != OP_FORL) return;
  uint64_t entry = pc + ((uint64_t)bytecode_d(bytecode) - JUMP_BIAS) * sizeof bytecode;
  add_step(log, entry - 2 * sizeof bytecode, IR_BIAS);
  add_step(log, entry - sizeof bytecode, IR_BIAS);
}

void log_begin(struct trace_log *log, unsigned number, const struct lj_recorder *recorder,
               uint64_t stack, uint64_t base, unsigned inherited) {
  uint64_t root = base - (uint64_t)inherited * SLOT;
  reset(log, number, (uint32_t)(root - stack));
  struct lua_frame frames[INLINED_MAX], frame = {.base = base};
  struct vm_function function;
  size_t count = 0;
  while (frame.base > root && count < INLINED_MAX) {
    enum frame_exit exit = frame_leave(NULL, &frame, stack);
    if (exit == EXIT_TO_LUA) frames[count++] = frame;
    if (exit != EXIT_TO_LUA && exit != EXIT_TO_TWIN) break;
  }
  while (count-- > 0) {
    if (!frame_function(NULL, frames[count].base, &function)) continue;
    push_call(log, &function, (uint32_t)(frames[count].base - stack));
    log->line = function_line(NULL, &function, frames[count].pc);
  }
  /* The recorder adds some IR before its first event, for the bytecode at which it starts. */
  if (!function_read(NULL, recorder->function, &function)) return;
  push_call(log, &function, (uint32_t)(base - stack));
  if (function_holds(&function, recorder->pc)) add_loop_bounds(log, recorder->pc);
  add_step(log, recorder->pc, IR_BIAS);
}

static bool is_above(const struct trace_log *log, uint32_t base) {
  return log->current != NO_CALL && log_call(log, log->current)->base > base;
}

static bool is_at(const struct trace_log *log, uint32_t base) {
  return log->current != NO_CALL && log_call(log, log->current)->base == base;
}

/* Only a function's header begins a new call. Within one call, varargs may still move the base. */
static bool is_same_call(const struct trace_log *log, const struct lj_recorder *recorder) {
  return log->current != NO_CALL && recorder->prototype &&
         log_function(log, log->current)->address == recorder->prototype &&
         recorder->pc != recorder->prototype + SIZE_OF(prototype);
}

static bool follows_tail_call(const struct trace_log *log) {
  return bytecode_op(log->bytecode) == OP_CALLT || bytecode_op(log->bytecode) == OP_CALLMT;
}

/* The function takes the place of the frame at its base, if there is one. */
static void enter(struct trace_log *log, const struct vm_function *function, uint32_t base) {
  if (is_builtin(function) && follows_tail_call(log)) {
    log_call(log, log->current)->base = base;
  } else {
    while (is_above(log, base)) pop_call(log);
    bool keeps_caller =
        is_builtin(function) && is_at(log, base) && log_call(log, log->current)->is_builtin;
    if (keeps_caller) pop_call(log);
    while (!keeps_caller && is_at(log, base)) pop_call(log);
  }
  push_call(log, function, base);
}

bool log_continue(struct trace_log *log, const struct lj_recorder *recorder, uint32_t first_ir) {
  unsigned op = bytecode_op(log->bytecode);
  bool may_move = (op >= OP_RETM && op < OP_FORI) || op >= layout.first_header;
  if (may_move || !is_same_call(log, recorder)) return false;
  add_step(log, recorder->pc, first_ir);
  return true;
}

void log_step(struct trace_log *log, const struct lj_recorder *recorder, uint32_t base,
              uint32_t first_ir) {
  if (base < log->root) log->root = base;
  if (!follows_tail_call(log))
    while (is_above(log, base)) pop_call(log);
  struct vm_function function;
  if (is_same_call(log, recorder))
    log_call(log, log->current)->base = base;
  else if (function_read(NULL, recorder->function, &function))
    enter(log, &function, base);
  add_step(log, recorder->pc, first_ir);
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
  return function_read(memory, header - SIZE_OF(prototype), function) &&
         function_holds(function, pc);
}

void log_from_snapshots(struct trace_log *log, const struct lj_trace *trace) {
  reset(log, 0, 0);
  struct memory memory;
  memory_begin(&memory, NULL);
  for (unsigned i = 0; i < trace->snapshot_count; i++) {
    uint64_t place = trace_place(trace, i);
    struct vm_function function;
    log->current = NO_CALL;
    if (find_function(&memory, place >> 8, &function)) push_call(log, &function, place & 0xff);
    add_step(log, place >> 8, trace->snapshots[i].first_ir);
  }
}

void log_free(struct trace_log *log) {
  buffer_free(&log->calls);
  buffer_free(&log->functions);
  buffer_free(&log->steps);
  code_writer_free(&log->writer);
  buffer_free(&log->work);
  buffer_free(&log->name);
  free(log);
}
