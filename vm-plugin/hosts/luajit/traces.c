#include "vm-plugin/hosts/luajit/traces.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"

#include <stdio.h>

/* ---- Reporting traces ---- */

enum { TRACE_COUNT_AT = 12, JUMP = 0xe9, JUMP_SIZE = 5 };
enum { STUB_SIZE = 4, STUB_TAIL_MAX = 40 };

/* Fails unless the state has a finished trace of that number. */
static bool trace_find(const struct state *state, unsigned number, struct lj_trace *trace) {
  if (number == 0 || number >= vm_u32(NULL, state->global + layout.traces + TRACE_COUNT_AT))
    return false;
  uint64_t address = global_trace(NULL, state->global, number);
  return address && address != state->global + layout.current_trace &&
         trace_read(NULL, address, trace);
}

/* NULL when out of memory. */
static uint64_t *id_of(struct state *state, unsigned number) {
  struct buffer *ids = &state->trace_ids;
  size_t size = (number + 1) * sizeof(uint64_t);
  ids->failed = false;
  if (size > ids->size && !buffer_extend(ids, size - ids->size)) return NULL;
  return (uint64_t *)ids->data + number;
}

/* The target of the jump that ends at `end`, or 0 if it is something else. */
static uint64_t jump_target(uint64_t end) {
  if (*(const uint8_t *)(end - JUMP_SIZE) != JUMP) return 0;
  return end + (uint64_t)(int64_t)(int32_t)vm_u32(NULL, end - sizeof(int32_t));
}

/* The head takes over the parent's registers and ends by storing the trace's number. */
static uint32_t head_size(const struct state *state, const struct lj_trace *trace) {
  uint8_t
      store[11]; /* mov dword [r14 + offset], number; without GC64, mov dword [address], number */
  uint32_t operands[2] = {(uint32_t)state_operand(state, layout.vm_state), trace->number};
  memcpy(store, layout.is_narrow ? (uint8_t[]){0xc7, 0x04, 0x25} : (uint8_t[]){0x41, 0xc7, 0x86},
         3);
  memcpy(store + 3, operands, sizeof operands);
  const char *found = memmem((const void *)trace->code, trace->code_size, store, sizeof store);
  return found ? (uint32_t)((uintptr_t)found + sizeof store - trace->code) : 0;
}

static void add_regions(const struct state *state, const struct lj_trace *trace) {
  struct code_writer *writer = &state->log->writer;
  uint32_t body = trace->loop_offset ? trace->loop_offset : head_size(state, trace);
  /* A trace that does not loop ends by storing the Lua stack and jumping on. */
  uint32_t exit = trace_snapshot(trace, trace->snapshot_count - 1).code_offset;
  if (trace->loop_offset || !layout.has_code_offsets) {
    uint64_t target = jump_target(trace->code + trace->code_size);
    bool leaves = target && target - trace->code >= trace->code_size;
    exit = trace->code_size - (leaves ? JUMP_SIZE : 0);
  }
  if (exit < body) exit = body;
  if (body) code_writer_add_region(writer, 0, VMSCOPE_REGION_PROLOG, "trace head");
  if (exit > body && trace->loop_offset)
    code_writer_add_region(writer, body, VMSCOPE_REGION_LOOP, "loop body");
  if (exit > body && !trace->loop_offset)
    code_writer_add_region(writer, body, VMSCOPE_REGION_BODY, "body");
  if (exit < trace->code_size) code_writer_add_region(writer, exit, VMSCOPE_REGION_EXIT, "exit");
}

/* The functions are reported with the code, so that a stream that begins later has them too. The
 * result lasts until the next call. */
static struct function_summary add_function(struct trace_log *log,
                                            const struct vm_function *function, uint64_t now) {
  struct function_summary summary = function_describe(function, now, &log->scratch);
  record_add_function(&log->writer.records, summary.fixed, summary.name, summary.file);
  buffer_add(&log->work, &summary.fixed.id, sizeof summary.fixed.id);
  return summary;
}

static bool is_same_function(const struct vm_function *a, const struct vm_function *b) {
  return a->address == b->address && a->builtin == b->builtin;
}

/* Gives each call the id of its function, and adds the functions other than `start`. */
static void add_callees(struct trace_log *log, const struct vm_function *start, uint64_t start_id,
                        uint64_t now) {
  for (int32_t i = 0; i < (int32_t)ITEM_COUNT(log->calls, struct inlined_call); i++) {
    const struct vm_function *function = log_function(log, i);
    int32_t first = 0;
    while (!is_same_function(log_function(log, first), function)) first++;
    log_call(log, i)->id = is_same_function(function, start) ? start_id
                           : first < i                       ? log_call(log, first)->id
                                       : add_function(log, function, now).fixed.id;
  }
}

static struct text name_trace(struct function_summary summary, const struct lj_trace *trace,
                              const struct vm_function *start, uint32_t line, struct buffer *name) {
  struct text chunk = summary.chunk_name;
  struct text file = start->prototype.first_line < 0 ? chunk : summary.file;
  const char *slash = chunk.size && *chunk.data == '@' ? memrchr(file.data, '/', file.size) : NULL;
  if (slash) file = (struct text){slash + 1, (size_t)(file.data + file.size - slash - 1)};
  buffer_reset(name);
  buffer_add_string(name, "trace ");
  buffer_add_decimal(name, trace->number);
  buffer_add_string(name, " ");
  buffer_add(name, file.data, file.size);
  if (line) {
    buffer_add_string(name, ":");
    buffer_add_decimal(name, line);
  }
  return buffer_text(name);
}

/* The first IR operation names the trace whose exit this one continues. A trace that goes on after
 * a call that could not be compiled has no such parent, and the trace before the call instead. */
static unsigned parent_of(const struct lj_trace *trace, bool *is_patched) {
  const struct lj_ir *base = &trace->ir[IR_BIAS];
  unsigned op = bytecode_op(trace->start_bytecode);
  *is_patched = base->left != 0;
  return base->left ? base->left : op >= OP_CALLM && op <= OP_ITERC ? base->right : 0;
}

/* Reports a trace, with the state's log if that is of this trace, and the parent that it patched.
 */
static void trace_report(struct state *state, const struct lj_trace *trace, uint64_t now) {
  struct trace_log *log = state->log;
  struct vm_function start;
  uint64_t *id = id_of(state, trace->number);
  if (!id || !trace->snapshot_count || !function_read(NULL, trace->start_prototype, &start)) return;
  if (*id) vmscope_code_remove(*id); /* the collector frees a trace without an event */
  if (log->number != trace->number) log_from_snapshots(log, trace);

  bool is_patched;
  unsigned parent = parent_of(trace, &is_patched);
  uint32_t line = function_line(NULL, &start, trace->start_pc);
  buffer_reset(&log->work); /* for the functions' ids */
  struct function_summary summary = add_function(log, &start, now);
  struct record_code code = {.header.time = now,
                             .address = trace->code,
                             .begins = {summary.fixed.id, line, line},
                             .category = CATEGORY_JIT};
  if (parent < state->trace_ids.size / sizeof *id && parent != trace->number)
    code.parent = ((uint64_t *)state->trace_ids.data)[parent];

  struct text name = name_trace(summary, trace, &start, line, &log->name);
  add_callees(log, &start, code.begins.function, now);
  add_regions(state, trace);
  evidence_add(state, trace, buffer_text(&log->work));
  *id = code_report(&log->writer, code, name, code_bytes(trace->code, trace->code_size));
  if (is_patched && code.parent) vmscope_code_change(code.parent);
  log->number = 0;
}

/* Reports the exit stubs at `address`, which all traces share, as group number `group`. */
static void trace_report_stubs(struct state *state, unsigned group, uint64_t address) {
  /* The stubs share a tail, which differs between releases but ends by jumping to the VM. */
  uint32_t least = STUBS_PER_GROUP * STUB_SIZE, size = least;
  if (!memory_is_readable(address, least + STUB_TAIL_MAX)) return;
  for (uint32_t end = least + STUB_TAIL_MAX; end >= least + JUMP_SIZE; end--)
    if (jump_target(address + end) - layout.interpreter_start <
        layout.interpreter_end - layout.interpreter_start)
      size = end;
  char name[32];
  (void)snprintf(name, sizeof name, "exit_stubs_%u", group * STUBS_PER_GROUP);
  struct code_writer *writer = &state->log->writer;
  code_writer_add_region(writer, 0, VMSCOPE_REGION_EXIT, "exits");
  struct record_code code = {.address = address, .category = CATEGORY_JIT};
  state->stub_ids[group] = code_report(writer, code, text_of(name), code_bytes(address, size));
}

static void remove_all(uint64_t *ids, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (ids[i]) vmscope_code_remove(ids[i]);
    ids[i] = 0;
  }
}

void traces_remove(struct state *state) {
  remove_all(ITEMS(state->trace_ids, uint64_t), ITEM_COUNT(state->trace_ids, uint64_t));
  remove_all(state->stub_ids, STUB_GROUPS);
}

/* ---- Events ---- */

enum { CAUSE_STACK_BYTES = 8 << 10, TRACES_MAX = 65536 };

static struct lj_thread thread_at(uint64_t address) {
  struct lj_thread thread;
  thread_read(NULL, address, &thread);
  return thread;
}

/* Our handler's argument, as it lies in the stack. */
static uint64_t argument(lua_State *L, int index) {
  return vm_value(NULL, thread_at((uintptr_t)L).base + (uint64_t)(index - 1) * SLOT);
}

/* The base of the frame that caused the event. Older releases run a handler on top of it, and newer
 * ones in a thread of its own. */
static uint64_t running_base(lua_State *L, uint64_t running) {
  struct lj_thread thread = thread_at(running);
  struct lua_frame frame = {.base = thread.base};
  enum frame_exit exit = running == (uintptr_t)L ? EXIT_TO_LUA : EXIT_TO_C;
  while (exit == EXIT_TO_LUA || exit == EXIT_TO_TWIN)
    exit = frame_leave(NULL, &frame, thread.stack);
  return frame.base;
}

/* The thread that caused the event, or 0. If it is not the handler's, the compiler or the parser
 * has a C frame of it close by. */
static uint64_t causing_thread(lua_State *L) {
  struct lj_thread own = thread_at((uintptr_t)L);
  struct lua_frame below = {.base = running_base(L, (uintptr_t)L)};
  if (!frame_is_bottom(&below, own.stack)) return (uintptr_t)L;
  uint64_t above = (own.c_frame & ~(uint64_t)C_FRAME_FLAGS) + C_FRAME_RETURN_AT;
  struct memory memory;
  struct c_frame frame;
  memory_begin(&memory, NULL);
  bool is_found = c_frame_search(&memory, above, above + CAUSE_STACK_BYTES, &frame);
  return is_found ? frame.thread_address : 0;
}

static const struct lj_recorder *recorder_of(const struct state *state) {
  return (const struct lj_recorder *)(state->global + layout.recorder);
}

static uint32_t current_ir_end(const struct state *state) {
  return vm_u32(NULL, state->global + layout.current_trace + OFFSET_OF(trace, ir_end));
}

static void on_start(lua_State *L, struct state *state) {
  /* Calling a handler may have overwritten the recorder's thread with the handler's. */
  uint64_t running = recorder_of(state)->thread;
  if (running == (uintptr_t)L) running = causing_thread(L);
  state->log->number = 0;
  state->log->thread = running;
  if (!running) return;
  struct lj_trace parent;
  double exit = lua.tonumber(L, 6);
  unsigned inherited = 0;
  if (trace_find(state, (unsigned)lua.tonumber(L, 5), &parent) && exit >= 0 &&
      exit < parent.snapshot_count)
    inherited = trace_place(&parent, (unsigned)exit) & 0xff;
  log_begin(state->log, global_current_number(NULL, state->global), recorder_of(state),
            thread_at(running).stack, running_base(L, running), inherited);
}

static bool is_followed(const struct state *state) {
  return state->global && !sandbox_keeps_us_out();
}

int events_on_record(lua_State *L) {
  struct state *state = state_of_closure(L);
  if (!is_followed(state) || state->log->number != global_current_number(NULL, state->global))
    return 0;
  if (log_continue(state->log, recorder_of(state), current_ir_end(state))) return 0;
  uint64_t base = running_base(L, state->log->thread) - thread_at(state->log->thread).stack;
  log_step(state->log, recorder_of(state), (uint32_t)base, current_ir_end(state));
  return 0;
}

static void report(lua_State *L, struct state *state, const struct lj_trace *trace, uint64_t now) {
  unsigned exits = trace->snapshot_count;
  for (unsigned group = 0; group * STUBS_PER_GROUP < exits && group < STUB_GROUPS; group++) {
    if (state->stub_ids[group]) continue;
    lua.pushvalue(L, LUA_UPVALUE(2));
    lua.pushnumber(L, group * STUBS_PER_GROUP);
    lua.call(L, 1, 1);
    trace_report_stubs(state, group, (uint64_t)lua.tonumber(L, -1));
    lua.settop(L, -2);
  }
  trace_report(state, trace, now);
}

int events_catch_up(lua_State *L) {
  struct state *state = state_of_closure(L);
  /* A parent's number is nearly always the lower one. */
  for (unsigned number = 1; number < TRACES_MAX; number++) {
    struct lj_trace trace;
    if (!trace_find(state, number, &trace)) continue;
    report(L, state, &trace, clock_now());
    state->has_earlier_traces = true;
  }
  if (state->has_earlier_traces) code_report_coarse();
  return 0;
}

static int flush(lua_State *L) {
  enum { MODE_FLUSH_ALL = 0x200 };
  lua.setmode(L, 0, MODE_FLUSH_ALL);
  return 0;
}

void traces_follow_options(lua_State *L, struct state *state) {
  const struct options *options = host_options();
  if (!options) return;
  /* The VM refuses in a finalizer. */
  if (options->exact_lines && state->has_earlier_traces && lua.cpcall(L, flush, NULL) != 0)
    lua.settop(L, -2);
  static _Atomic bool was_exact;
  if (atomic_exchange(&was_exact, options->exact_lines) != (bool)options->exact_lines)
    report_property("exact_lines", options->exact_lines ? "1" : "");
}

static void add_detail(lua_State *L, struct buffer *reason, const char *format) {
  struct vm_function function;
  double number = lua.tonumber(L, 6);
  const char *word = "";
  if (lua.type(L, 6) == LUA_FUNCTION &&
      function_read(NULL, value_object(argument(L, 6)), &function))
    word = layout.words[WORDS_BUILTIN][function.builtin];
  else if (number >= 0 && number < WORDS_MAX)
    word = layout.words[strstr(format, "bytecode") ? WORDS_BYTECODE : WORDS_IR][(size_t)number];
  if (*word)
    buffer_add_string(reason, word);
  else
    buffer_format(reason, "%.0f", number);
}

/* The VM gives the number of a message, and what goes into its one blank. */
static const char *abort_reason(lua_State *L, struct buffer *reason) {
  double number = lua.tonumber(L, 5);
  const char *format =
      layout.words[WORDS_ABORT][number > 0 && number < WORDS_MAX ? (size_t)number : 0];
  const char *blank = strchr(format, '%');
  buffer_reset(reason);
  buffer_add(reason, format, blank ? (size_t)(blank - format) : strlen(format));
  if (blank && blank[1]) {
    add_detail(L, reason, format);
    buffer_add_string(reason, blank + 2);
  }
  if (!*format) buffer_format(reason, "trace error %.0f", number);
  return buffer_string(reason);
}

static struct position position_in(struct trace_log *log, const struct vm_function *function,
                                   uint64_t pc) {
  uint32_t line = function_line(NULL, function, pc);
  return (struct position){function_id(NULL, function, clock_now(), &log->scratch), line, line};
}

static void on_abort(lua_State *L, struct state *state) {
  struct trace_log *log = state->log;
  struct lj_trace trace;
  trace_read(NULL, state->global + layout.current_trace, &trace);
  struct record_event event = {.kind = EVENT_ABORT};
  struct vm_function function;
  if (trace.start_prototype && function_read(NULL, trace.start_prototype, &function))
    event.begins = position_in(log, &function, trace.start_pc);
  if (lua.type(L, 3) == LUA_FUNCTION &&
      function_read(NULL, value_object(argument(L, 3)), &function))
    event.where =
        position_in(log, &function,
                    function_bytecode(&function) + (uint64_t)lua.tonumber(L, 4) * sizeof(uint32_t));
  const char *reason = abort_reason(L, &log->work);
  code_report_event(&log->writer, event, reason);
  /* The VM gives up for good by changing the opcode at the start to one that counts nothing. */
  unsigned op = bytecode_op(trace.start_bytecode);
  if (trace.start_pc && op && op != OP_JMP && bytecode_op(vm_u32(NULL, trace.start_pc)) != op) {
    event.kind = EVENT_BLACKLIST;
    code_report_event(&log->writer, event, reason);
  }
  log->number = 0;
}

static void on_flush(struct state *state) {
  traces_remove(state);
  state->has_earlier_traces = false;
  code_report_event(&state->log->writer, (struct record_event){.kind = EVENT_FLUSH}, "");
  state->log->number = 0;
}

int events_on_trace(lua_State *L) {
  struct state *state = state_of_closure(L);
  const char *what = lua.tolstring(L, 1, NULL);
  if (!is_followed(state) || !what) return 0;
  if (strcmp(what, "start") == 0) { /* like each step, it is too short to be timed */
    on_start(L, state);
    return 0;
  }
  uint64_t began = clock_now();
  if (strcmp(what, "stop") == 0) {
    struct lj_trace trace;
    if (trace_find(state, (unsigned)lua.tonumber(L, 2), &trace)) report(L, state, &trace, began);
  } else if (strcmp(what, "abort") == 0) {
    on_abort(L, state);
  } else if (strcmp(what, "flush") == 0) {
    on_flush(state);
  }
  host_charge(clock_now() - began);
  return 0;
}

/* The string that `load` or `loadstring` is compiling, if it is one of those. */
static uint64_t loaded_string(lua_State *L) {
  uint64_t running = causing_thread(L);
  if (!running) return 0;
  struct lua_frame frame = {.base = running_base(L, running)};
  struct vm_function loader;
  if (!frame_function(NULL, frame.base, &loader)) return 0;
  const char *name = layout.words[WORDS_BUILTIN][loader.builtin];
  if (strcmp(name, "load") != 0 && strcmp(name, "loadstring") != 0) return 0;
  uint64_t first = vm_value(NULL, frame.base);
  return value_is(first, TYPE_STRING) ? value_object(first) : 0;
}

int events_on_parse(lua_State *L) {
  struct state *state = state_of_closure(L);
  struct vm_function function;
  if (!is_followed(state) || !function_read(NULL, value_object(argument(L, 1)), &function))
    return 0;
  function_forget(function.address);
  if (function.prototype.first_line != 0) return 0;
  uint64_t began = clock_now();
  names_note_chunk(L, &function, loaded_string(L));
  host_charge(clock_now() - began);
  return 0;
}
