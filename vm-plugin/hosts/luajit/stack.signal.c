/* Each entry into the interpreter has a frame on the C stack, and owns the Lua frames of its thread
 * down to the next one that C code called. So Lua and native frames interleave by themselves: when
 * the native walk reaches such a frame, its Lua frames are added and the walk goes on. A coroutine
 * is no different, since resuming one enters the interpreter. */
#include "vm-plugin/hosts/luajit/c_functions.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/hosts/luajit/tail_calls.h"

enum {
  THREADS_KEPT = 16,
  FUNCTIONS_KEPT = 4,
  FUEL = 4096,     /* for finding tail calls, in one sample */
  NEAR = 2304,     /* the most that a trace and its exit put on the C stack */
  FAR = 1 << 20,   /* as far as we trust a C frame to be on this thread's stack */
  HELPER_WORDS = 4 /* the most that an assembler helper pushes */
};

struct lua_walk {
  struct state *state; /* the innermost one */
  bool has_lua_frames;
  bool is_in_c_only_frame; /* the compiler and the parser run in one */
  uint16_t innermost;      /* the index of the frame at which the first Lua frames were found */
  bool calls_the_program;  /* and what is further in is not the VM's own work */
  uint64_t outer_c_frame;  /* what the latest C frame says comes next in its thread */
  uint32_t fuel_used;
  bool has_passed_top; /* of the innermost Lua stack */
  size_t thread_count, recent_count;
  struct thread_position {
    uint64_t thread;
    struct lua_frame next;
  } positions[THREADS_KEPT]; /* how far each thread's Lua stack has been walked */
  struct recent_function {
    uint64_t value, id;
    struct vm_function function;
  } recent[FUNCTIONS_KEPT];
  struct function_scratch scratch;
};
_Static_assert(sizeof(struct lua_walk) <= WALK_HOST_BYTES, "it lies in the walk");

static struct lua_walk *lua_walk_of(struct walk *walk, struct state *state) {
  struct lua_walk *progress = (struct lua_walk *)walk->host_bytes;
  if (walk->host != &luajit_host) {
    memset(progress, 0, offsetof(struct lua_walk, positions));
    walk->host = &luajit_host;
    walk->host_hint = progress->state = state;
  }
  return progress;
}

static bool is_in_interpreter(uint64_t address) {
  return address >= layout.interpreter_start && address < layout.interpreter_end;
}

/* A frame that called C code has left its PC in rbx, or else in the C frame. */
static uint64_t find_pc(struct walk *walk, const struct c_frame *c_frame,
                        const struct vm_function *function) {
  uint64_t pc = walk->registers.value[REGISTER_RBX] - sizeof(uint32_t);
  if (function_holds(function, pc)) return pc;
  if (walk->is_interrupted) return 0;
  return vm_reference(&walk->memory, c_frame->address + OFFSET_OF(c_frame, pc)) - sizeof(uint32_t);
}

/* NULL for a frame that the VM has put in as a marker. A deep stack repeats a few functions, so
 * each is read once. */
static const struct recent_function *function_of(struct walk *walk, struct lua_walk *progress,
                                                 uint64_t base) {
  uint64_t value = frame_value(&walk->memory, base);
  for (size_t i = 0; i < progress->recent_count && i < FUNCTIONS_KEPT; i++)
    if (progress->recent[i].value == value) return &progress->recent[i];
  struct recent_function callee = {.value = value};
  if (!frame_function(&walk->memory, base, &callee.function)) return NULL;
  if (callee.function.builtin != BUILTIN_C)
    callee.id =
        function_id(&walk->memory, &callee.function, walk->sample.header.time, &progress->scratch);
  return memcpy(&progress->recent[progress->recent_count++ % FUNCTIONS_KEPT], &callee,
                sizeof callee);
}

/* It has a file, and no line, so that the line under it is not charged. */
static void add_unknown_caller(struct walk *walk) {
  static const char name[] = "(unknown caller)";
  static struct cache_entry announced;
  uint64_t now = walk->sample.header.time, id = hash_bytes(0, name, sizeof name);
  struct cache_key key = cache_key(&announced, 0, now);
  if (!cache_get(key) && function_announce((struct record_function){.id = id}, text_of(name),
                                           text_of("(tail call)"), now))
    cache_put(key, id);
  walk_add(walk, (struct frame){id, 0, FRAME_GUEST, 0});
}

/* For a built-in or C function that is running, or has called back into Lua: adds the frames that
 * it has replaced in a tail call. */
static void add_tail_callers(struct walk *walk, struct lua_walk *progress,
                             const struct c_frame *c_frame, const struct lua_frame *frame,
                             const struct recent_function *callee) {
  struct evaluator evaluator = {&walk->memory, c_frame->thread.global,
                                .fuel = FUEL - progress->fuel_used};
  struct tail_calls calls = tail_calls_find(&evaluator, *frame, &c_frame->thread);
  progress->fuel_used = FUEL - evaluator.fuel;
  if (callee->function.builtin == BUILTIN_C)
    c_function_add_frame(walk, c_frame->thread.global, value_object(callee->value), calls.key);
  if (calls.is_unknown && !progress->has_passed_top) add_unknown_caller(walk);
  for (const struct tail_call *call = calls.frames; call < calls.frames + calls.count; call++) {
    struct vm_function function;
    if (!function_read(&walk->memory, call->closure, &function)) return;
    uint64_t id =
        function_id(&walk->memory, &function, walk->sample.header.time, &progress->scratch);
    uint32_t more = call->last_line - call->line;
    walk_add(walk, more > FRAME_MORE_LINES_MAX
                       ? (struct frame){id, 0, FRAME_GUEST, 0}
                       : (struct frame){id, call->line, FRAME_GUEST,
                                        (uint16_t)(more << FRAME_MORE_LINES_SHIFT)});
  }
}

/* Adds the Lua frames from `frame` to the end of their C frame, and leaves it at the next. */
static void add_lua_frames(struct walk *walk, struct lua_walk *progress,
                           const struct c_frame *c_frame, struct lua_frame *frame, bool in_trace) {
  uint64_t stack = c_frame->thread.stack;
  enum frame_exit exit = EXIT_TO_C;
  for (bool is_first = true; !frame_is_bottom(frame, stack); is_first = false) {
    const struct recent_function *callee =
        exit == EXIT_TO_TWIN ? NULL : function_of(walk, progress, frame->base);
    if (callee && callee->id) { /* a C function has native frames of its own */
      if (is_first && !in_trace && !frame->pc && !frame->link)
        frame->pc = find_pc(walk, c_frame, &callee->function);
      uint32_t line = function_line(&walk->memory, &callee->function, frame->pc);
      uint16_t flags = is_first && in_trace ? FRAME_STAND_IN : 0;
      if (!walk_add(walk, (struct frame){callee->id, line, FRAME_GUEST, flags})) return;
    }
    if (callee && is_first && !in_trace &&
        (callee->function.builtin != BUILTIN_LUA || callee->function.prototype.first_line < 0))
      add_tail_callers(walk, progress, c_frame, frame, callee);
    progress->has_passed_top = true;
    exit = frame_leave(&walk->memory, frame, stack);
    if (exit == EXIT_TO_C) return;
    if (exit == EXIT_BROKEN) {
      walk_add_cut(walk);
      frame->base = 0;
    }
  }
}

/* An assembler helper that a trace has called has no unwind entry of its own. */
static bool add_calling_trace(struct walk *walk, uint64_t global) {
  struct memory *memory = &walk->memory;
  int32_t number = (int32_t)memory_u32(memory, global + layout.vm_state);
  struct lj_trace trace;
  if (number <= 0 || !trace_read(memory, global_trace(memory, global, (unsigned)number), &trace))
    return false;
  for (uint64_t i = 0; i < HELPER_WORDS; i++) {
    uint64_t word = memory_u64(memory, walk->registers.value[REGISTER_SP] + i * SLOT);
    if (word - trace.code < trace.code_size) return walk_add_return(walk, word);
  }
  return false;
}

static struct thread_position *position_of(struct lua_walk *progress, uint64_t thread,
                                           bool *is_new) {
  for (size_t i = 0; i < progress->thread_count && i < THREADS_KEPT; i++)
    if (progress->positions[i].thread == thread) return &progress->positions[i];
  *is_new = true;
  struct thread_position *position = &progress->positions[progress->thread_count++ % THREADS_KEPT];
  position->thread = thread;
  return position;
}

/* Whether the trace in the latest frame has called the VM, and not the program through the FFI. */
static bool calls_helper(struct walk *walk) {
  enum { CALL = 0xe8, CALL_SIZE = 5 };
  const struct frame *trace = walk_last_frame(walk);
  if (!(trace->flags & FRAME_RETURN) || memory_u8(&walk->memory, trace->value - CALL_SIZE) != CALL)
    return false;
  int32_t distance = (int32_t)memory_u32(&walk->memory, trace->value - sizeof distance);
  for (const uint64_t *helper = layout.helpers; *helper; helper++)
    if (*helper == trace->value + (uint64_t)distance) return true;
  return false;
}

static void note_innermost(struct walk *walk, struct lua_walk *progress, uint64_t base,
                           bool in_trace) {
  struct vm_function top;
  progress->has_lua_frames = true;
  progress->innermost = walk->sample.frame_count;
  progress->calls_the_program =
      !layout.has_own_library &&
      (in_trace ? !calls_helper(walk)
                : (frame_function(&walk->memory, base, &top) &&
                   (top.builtin == BUILTIN_C ||
                    strcmp(layout.words[WORDS_BUILTIN][top.builtin], "ffi.meta.__call") == 0)));
}

enum entry_point { IN_INTERPRETER, IN_TRACE, AFTER_CUT };

static void enter_c_frame(struct walk *walk, const struct c_frame *c_frame,
                          enum entry_point where) {
  struct memory *memory = &walk->memory;
  struct lua_walk *progress = lua_walk_of(walk, c_frame->state);
  uint64_t global = c_frame->thread.global;
  progress->outer_c_frame = c_frame_previous(memory, c_frame->address);
  if ((int32_t)memory_u32(memory, c_frame->address + OFFSET_OF(c_frame, results)) < 0) {
    progress->is_in_c_only_frame = true;
    return;
  }
  bool is_new = false, in_trace = false, is_found = true;
  struct thread_position *position = position_of(progress, c_frame->thread_address, &is_new);
  if (is_new) {
    uint64_t trace_base = progress->thread_count > 1 ? 0 : global_trace_base(memory, global);
    in_trace = trace_base && (where != IN_INTERPRETER || add_calling_trace(walk, global));
    position->next = (struct lua_frame){.base = trace_base};
    is_found = in_trace || c_frame_top(walk, c_frame, trace_base, &position->next);
    if (!walk->sample.labels)
      walk->sample.labels = labels_of(memory, c_frame->state, c_frame->thread_address);
    if (!progress->has_lua_frames) note_innermost(walk, progress, position->next.base, in_trace);
  }
  if (is_found) {
    add_lua_frames(walk, progress, c_frame, &position->next, in_trace);
  } else {
    walk_add_cut(walk);
    position->next.base = 0;
  }
}

/* The interpreter's one unwind entry is right wherever the stack pointer is at its C frame. */
static bool unwind_from(struct walk *walk, uint64_t c_frame) {
  walk->registers.value[REGISTER_SP] = c_frame;
  walk->registers.value[REGISTER_PC] = layout.interpreter_start + 1;
  return true;
}

static struct state *state_in_register(const struct walk *walk) {
  return state_find(walk->registers.value[REGISTER_R14] - layout.dispatch);
}

static bool visit_trace(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t sp = walk->registers.value[REGISTER_SP];
  struct c_frame c_frame;
  /* Only with GC64 do traces keep their state in r14. */
  bool is_found = walk->registers.value[REGISTER_R14] && !layout.is_narrow
                      ? c_frame_of_state(memory, state_in_register(walk), sp, sp + NEAR, &c_frame)
                      : c_frame_search(memory, sp, sp + NEAR, &c_frame);
  if (!is_found || !global_trace_base(memory, c_frame.thread.global)) return false;
  enter_c_frame(walk, &c_frame, IN_TRACE);
  return unwind_from(walk, c_frame.address);
}

static bool visit_interpreter(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t sp = walk->registers.value[REGISTER_SP];
  struct state *state = state_in_register(walk);
  struct c_frame c_frame;
  bool is_found = walk->is_interrupted ? c_frame_of_state(memory, state, sp, sp, &c_frame)
                                       : c_frame_at(memory, sp, &c_frame);
  if (!is_found && walk->is_interrupted) {
    uint64_t whole = c_frame_incomplete(walk->registers.value[REGISTER_PC], sp);
    if (whole) return unwind_from(walk, whole);
    if (c_frame_is_abandoned(memory, sp))
      return unwind_from(walk, sp); /* a callback is returning */
  }
  /* The way out of a trace calls the VM under a C frame of its own. */
  if (!is_found && walk->host == &luajit_host) {
    uint64_t outer = lua_walk_of(walk, state)->outer_c_frame;
    is_found = outer - sp <= NEAR && c_frame_at(memory, outer, &c_frame);
  }
  /* A helper, or the way out of a trace, has more on the stack. Last, a yield has just left it. */
  is_found = is_found || c_frame_of_state(memory, state, sp, sp + NEAR, &c_frame) ||
             c_frame_at(memory, sp, &c_frame) ||
             c_frame_search(memory, sp, sp + (layout.is_narrow ? NEAR : 128), &c_frame);
  if (!is_found) return false;
  if (c_frame.thread.c_frame) enter_c_frame(walk, &c_frame, IN_INTERPRETER);
  return unwind_from(walk, c_frame.address);
}

bool stack_visit(struct walk *walk, bool is_in_library) {
  if (!states_used || !layout.is_known) return false;
  if (!is_in_library) return visit_trace(walk);
  return is_in_interpreter(walk->registers.value[REGISTER_PC]) && visit_interpreter(walk);
}

bool stack_recover(struct walk *walk) {
  if (!states_used || !layout.is_known || walk->host) return false;
  struct state *state = state_in_register(walk);
  if (!state && (uintptr_t)walk->host_hint - (uintptr_t)states < sizeof states)
    state = walk->host_hint;
  uint64_t sp = walk->registers.value[REGISTER_SP];
  struct c_frame c_frame;
  if (!c_frame_of_state(&walk->memory, state, sp, sp + FAR, &c_frame)) return false;
  walk->registers = (struct registers){0};
  walk->is_interrupted = false;
  enter_c_frame(walk, &c_frame, AFTER_CUT);
  return unwind_from(walk, c_frame.address);
}

static enum category activity(struct walk *walk, const struct lua_walk *progress) {
  struct memory *memory = &walk->memory;
  uint64_t global = progress->state->global;
  if ((int32_t)memory_u32(memory, global + layout.vm_state) == VM_STATE_GC) return CATEGORY_GC;
  /* The VM's own state does not show the compiler, since every event handler resets it. */
  bool is_compiling = progress->is_in_c_only_frame &&
                      (memory_u8(memory, global + layout.dispatch_mode) & DISPATCH_RECORDING ||
                       global_current_number(memory, global));
  return is_compiling ? CATEGORY_COMPILER : CATEGORY_NONE;
}

/* Where the VM is linked into the program, only its place on the stack tells its code from the
 * program's: it is what the interpreter has called, other than through the C API or the FFI. */
void stack_finish(struct walk *walk) {
  const struct lua_walk *progress = (const struct lua_walk *)walk->host_bytes;
  enum category category = activity(walk, progress);
  for (size_t i = 0; i < walk->sample.frame_count; i++) {
    struct frame *frame = &walk->frames[i];
    if (frame->kind != FRAME_ADDRESS) continue;
    bool is_inner = i < progress->innermost;
    bool is_in_vm = frame->value >= lua.library.start && frame->value < lua.library.end &&
                    (layout.has_own_library || is_in_interpreter(frame->value) ||
                     (is_inner && (category || !progress->calls_the_program)));
    if (is_in_vm || (is_inner && category == CATEGORY_COMPILER)) frame->flags |= FRAME_MACHINERY;
  }
  if (!category && walk->frames[0].flags & FRAME_MACHINERY && !layout.has_own_library &&
      !is_in_interpreter(walk->frames[0].value))
    category = CATEGORY_RUNTIME;
  walk->sample.category = category;
}
