#include "vm-plugin/hosts/luajit/events.h"

#include "protocol/base/clock.h"
#include "vm-plugin/hosts/luajit/c_frame.h"
#include "vm-plugin/hosts/luajit/names.h"
#include "vm-plugin/hosts/luajit/trace_log.h"
#include "vm-plugin/hosts/luajit/traces.h"
#include "vm-plugin/kit/host.h"

enum { CAUSE_STACK_BYTES = 8 << 10, TRACES_MAX = 65536 };

static const struct lj_thread *thread_at(uint64_t address) {
  return (const struct lj_thread *)address;
}

/* Our handler's argument, as it lies in the stack. */
static uint64_t argument(lua_State *L, int index) {
  return vm_u64(NULL, thread_at((uintptr_t)L)->base + (uint64_t)(index - 1) * SLOT);
}

/* The base of the frame that caused the event. Older releases run a handler on top of it, and newer
 * ones in a thread of its own. */
static uint64_t running_base(lua_State *L, uint64_t running) {
  const struct lj_thread *thread = thread_at(running);
  struct lua_frame frame = {.base = thread->base};
  enum frame_exit exit = running == (uintptr_t)L ? EXIT_TO_LUA : EXIT_TO_C;
  while (exit == EXIT_TO_LUA || exit == EXIT_TO_TWIN)
    exit = frame_leave(NULL, &frame, thread->stack);
  return frame.base;
}

/* The thread that caused the event, or 0. If it is not the handler's, the compiler or the parser
 * has a C frame of it close by. */
static uint64_t causing_thread(lua_State *L) {
  const struct lj_thread *own = thread_at((uintptr_t)L);
  struct lua_frame below = {.base = running_base(L, (uintptr_t)L)};
  if (!frame_is_bottom(&below, own->stack)) return (uintptr_t)L;
  uint64_t above = (own->c_frame & ~(uint64_t)C_FRAME_FLAGS) + C_FRAME_RETURN_AT;
  struct memory memory;
  struct c_frame frame;
  memory_begin(&memory, NULL);
  bool is_found = c_frame_search(&memory, above, above + CAUSE_STACK_BYTES, &frame);
  return is_found ? frame.thread_address : 0;
}

static const struct lj_recorder *recorder_of(const struct state *state) {
  return (const struct lj_recorder *)(state->global + layout.recorder);
}

static const struct lj_trace *current_trace(const struct state *state) {
  return (const struct lj_trace *)(state->global + layout.current_trace);
}

static void on_start(lua_State *L, struct state *state, uint64_t now) {
  if (state->is_brief != traces_must_be_brief(now)) {
    state->is_brief = !state->is_brief;
    lua.getfield(L, LUA_REGISTRY, "vmscope.pause_recording");
    lua.pushboolean(L, state->is_brief);
    lua.call(L, 1, 0);
  }
  if (state->is_brief) {
    log_skip(state->log);
    return;
  }
  /* Calling a handler may have overwritten the recorder's thread with the handler's. */
  uint64_t running = recorder_of(state)->thread;
  if (running == (uintptr_t)L) running = causing_thread(L);
  state->log->number = 0;
  state->log->thread = running;
  if (!running) return;
  const struct lj_trace *parent = trace_find(state, (unsigned)lua.tonumber(L, 5));
  double exit = lua.tonumber(L, 6);
  unsigned inherited = 0;
  if (parent && exit >= 0 && exit < parent->snapshot_count)
    inherited = snapshot_place(parent, (unsigned)exit) & 0xff;
  log_begin(state->log, current_trace(state)->number, thread_at(running)->stack,
            running_base(L, running), inherited);
}

int events_on_record(lua_State *L) {
  struct state *state = state_of_closure(L);
  if (!state->global || state->log->number != current_trace(state)->number) return 0;
  uint64_t base = running_base(L, state->log->thread) - thread_at(state->log->thread)->stack;
  log_step(state->log, recorder_of(state), (uint32_t)base, current_trace(state)->ir_end);
  return 0;
}

static void report(lua_State *L, struct state *state, const struct lj_trace *trace) {
  unsigned exits = trace->snapshot_count;
  for (unsigned group = 0; group * STUBS_PER_GROUP < exits && group < STUB_GROUPS; group++) {
    if (state->stub_ids[group]) continue;
    lua.pushvalue(L, LUA_UPVALUE(2));
    lua.pushnumber(L, group * STUBS_PER_GROUP);
    lua.call(L, 1, 1);
    trace_report_stubs(state, group, (uint64_t)lua.tonumber(L, -1));
    lua.settop(L, -2);
  }
  trace_report(state, trace);
}

int events_catch_up(lua_State *L) {
  struct state *state = state_of_closure(L);
  /* A parent's number is nearly always the lower one. */
  for (unsigned number = 1; number < TRACES_MAX; number++)
    if (trace_find(state, number)) report(L, state, trace_find(state, number));
  return 0;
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
  return (struct position){function_id(NULL, function, log->now, &log->scratch), line, line};
}

static void on_abort(lua_State *L, struct state *state) {
  struct trace_log *log = state->log;
  const struct lj_trace *trace = current_trace(state);
  struct record_event event = {.kind = EVENT_ABORT};
  struct vm_function function;
  if (trace->start_prototype && function_read(NULL, trace->start_prototype, &function))
    event.begins = position_in(log, &function, trace->start_pc);
  if (lua.type(L, 3) == LUA_FUNCTION &&
      function_read(NULL, value_object(argument(L, 3)), &function))
    event.where =
        position_in(log, &function,
                    function_bytecode(&function) + (uint64_t)lua.tonumber(L, 4) * sizeof(uint32_t));
  const char *reason = abort_reason(L, &log->work);
  code_report_event(&log->writer, event, reason);
  /* The VM gives up for good by changing the opcode at the start to one that counts nothing. */
  unsigned op = bytecode_op(trace->start_bytecode);
  if (trace->start_pc && op && op != OP_JMP && bytecode_op(vm_u32(NULL, trace->start_pc)) != op) {
    event.kind = EVENT_BLACKLIST;
    code_report_event(&log->writer, event, reason);
  }
  log->number = 0;
}

static void on_flush(struct state *state) {
  traces_remove(state);
  code_report_event(&state->log->writer, (struct record_event){.kind = EVENT_FLUSH}, "");
  state->log->number = 0;
}

int events_on_trace(lua_State *L) {
  struct state *state = state_of_closure(L);
  const char *what = lua.tolstring(L, 1, NULL);
  if (!state->global || !what) return 0;
  uint64_t began = clock_now();
  if (strcmp(what, "start") == 0) on_start(L, state, began);
  if (strcmp(what, "abort") == 0) on_abort(L, state);
  if (strcmp(what, "flush") == 0) on_flush(state);
  if (strcmp(what, "stop") == 0) {
    const struct lj_trace *trace = trace_find(state, (unsigned)lua.tonumber(L, 2));
    if (trace) report(L, state, trace);
  }
  host_charge(clock_now() - began);
  return 0;
}

/* The string that `load` or `loadstring` is compiling, if it is one of those. */
static const struct lj_string *loaded_string(lua_State *L) {
  uint64_t running = causing_thread(L);
  if (!running) return NULL;
  struct lua_frame frame = {.base = running_base(L, running)};
  struct vm_function loader;
  if (!frame_function(NULL, frame.base, &loader)) return NULL;
  const char *name = layout.words[WORDS_BUILTIN][loader.builtin];
  if (strcmp(name, "load") != 0 && strcmp(name, "loadstring") != 0) return NULL;
  uint64_t first = vm_u64(NULL, frame.base);
  return value_is(first, TYPE_STRING) ? (const struct lj_string *)value_object(first) : NULL;
}

int events_on_parse(lua_State *L) {
  struct state *state = state_of_closure(L);
  struct vm_function function;
  if (!state->global || !function_read(NULL, value_object(argument(L, 1)), &function)) return 0;
  function_forget(function.address);
  if (function.prototype.first_line != 0) return 0;
  uint64_t began = clock_now();
  names_note_chunk(&function, loaded_string(L));
  host_charge(clock_now() - began);
  return 0;
}
