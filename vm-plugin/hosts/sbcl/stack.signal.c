/* Lisp and C frames share one stack. The core walks the C frames by their unwind tables, and hands
 * over at the first address in Lisp code. From there the frame pointers lead back into C. Each
 * return address is believed only if it follows a call in a code object. */
#include "vm-plugin/hosts/sbcl/stack.h"

#include "vm-plugin/hosts/sbcl/calls.h"
#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/hosts/sbcl/snapshot.h"
#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/threads.h"

/* ---- Names of threads ---- */

/* Reads the names of Lisp threads from SBCL's list of them. Safe in a signal handler. */

/* Words 22 to 26 of the runtime's `struct thread`, checked by `self`. */
struct thread_links {
  uint64_t stack_start, stack_end, self, previous, next;
};

enum {
  LINKS_WORD = 22,
  THREAD_WORDS = 256, /* the Lisp object is in one of these, which differs between releases */
  NAME_SLOT = 0,
  STRUCTURE_SLOT = 2, /* of the Lisp object; it points back, which is the check */
  THREADS_SEARCHED = 4096
};

/* The walk's hint is the address of the structure, and above it the period of the last reading. */
enum { ADDRESS_BITS = 48, PERIOD_SHIFT = 24 };

static struct thread_links links_of(struct memory *memory, uint64_t thread) {
  struct thread_links links;
  memory_read(memory, thread + LINKS_WORD * WORD, &links, sizeof links);
  return links.self == thread ? links : (struct thread_links){0};
}

static bool has_stack(struct thread_links links, uint64_t stack_pointer) {
  return stack_pointer >= links.stack_start && stack_pointer < links.stack_end;
}

static uint64_t find_thread(struct memory *memory, uint64_t likely, uint64_t stack_pointer) {
  if (likely && has_stack(links_of(memory, likely), stack_pointer)) return likely;
  uint64_t thread = *sbcl.threads;
  for (int i = 0; thread && i < THREADS_SEARCHED; i++) {
    struct thread_links links = links_of(memory, thread);
    if (has_stack(links, stack_pointer)) return thread;
    thread = links.next;
  }
  return 0;
}

static lisp_object lisp_object_of(struct memory *memory, uint64_t thread) {
  static _Atomic unsigned last_found; /* only a place to begin, so it needs no order */
  for (unsigned i = 0, first = last_found; i < THREAD_WORDS; i++) {
    unsigned word = (first + i) % THREAD_WORDS;
    lisp_object object = memory_u64(memory, thread + word * WORD);
    if (heap_slot(memory, object, STRUCTURE_SLOT) != thread) continue;
    if (i) last_found = word;
    return object;
  }
  return 0;
}

/* Gives the walk's thread the name that it has in Lisp, if any. It finds the thread by the stack
 * pointer, and reads the name at most once in 17 ms. */
static void lisp_thread_name(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t hint = (uintptr_t)walk->host_hint, likely = hint % (UINT64_C(1) << ADDRESS_BITS);
  uint64_t period = walk->sample.header.time >> PERIOD_SHIFT << ADDRESS_BITS;
  if ((hint && hint - likely == period) || !heap_is_known(memory) || *sbcl.is_collecting) return;
  uint64_t thread = find_thread(memory, likely, walk->registers.value[REGISTER_SP]);
  walk->host_hint = (void *)(period | thread);
  lisp_object object = thread ? lisp_object_of(memory, thread) : 0;
  struct vector name = heap_vector(memory, heap_slot(memory, object, NAME_SLOT));
  /* Every C thread is called "callback" while it calls Lisp, and its own name says more. */
  if (!object || heap_string_is(memory, name, "callback")) return;

  char bytes[THREAD_NAME_SIZE];
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  for (uint64_t i = 0; heap_is_string(name) && i < name.length && !writer.failed; i++)
    fixed_write_character(&writer, (uint32_t)heap_element(memory, name, i));
  if (!*sbcl.is_collecting) /* it may have begun, if this is the sampler thread */
    walk_name_thread(walk, fixed_written(&writer));
}

/* ---- Frames ---- */

enum {
  ROUTINE_WORDS = 32,    /* the most that a routine without a frame has pushed */
  SEARCHED_WORDS = 1024, /* for a frame whose pointer is not known */
  FOREIGN_FRAMES = 16,   /* without unwind tables, between a cut and Lisp */
  STUB_SIZE = 8,         /* no instruction of a trampoline is longer */
  PROLOG_BYTES = 96
};

struct lisp_walk {
  struct snapshot_scratch scratch;
  bool is_collecting, is_stopped_for_gc, is_compiling;
  bool is_serving; /* the frames so far work for the next Lisp frame */
  bool is_lost;    /* among Lisp frames, so there is nothing to recover */
};
_Static_assert(sizeof(struct lisp_walk) <= WALK_HOST_BYTES, "the state fits");

/* What an address is in. */
struct lisp_place {
  enum { IN_NOTHING, IN_CODE, IN_ROUTINE, IN_RUNTIME } kind;
  struct code_object code;
  struct window window;
};

static struct lisp_walk *state_of(struct walk *walk) {
  struct lisp_walk *state = (struct lisp_walk *)walk->host_bytes;
  if (walk->host != &sbcl_host) {
    walk->host = &sbcl_host;
    state->is_collecting = state->is_stopped_for_gc = state->is_compiling = false;
    state->is_serving = state->is_lost = false;
  }
  return state;
}

static bool is_in_runtime(uint64_t address) {
  return address >= sbcl.library.start && address < sbcl.library.end;
}

static enum role role_at(uint64_t address) {
  if (!is_in_runtime(address)) return ROLE_NONE;
  for (const struct role_range *at = sbcl.roles; at < sbcl.roles + sbcl.role_count; at++)
    if (address >= at->start && address < at->end) return at->role;
  return ROLE_NONE;
}

static void note_native_frame(struct walk *walk) {
  enum role role = role_at(walk->registers.value[REGISTER_PC] - !walk->is_interrupted);
  if (role == ROLE_NONE || role == ROLE_CALLS_LISP) return;
  struct lisp_walk *state = state_of(walk);
  state->is_collecting |= role == ROLE_COLLECTS;
  state->is_stopped_for_gc |= role == ROLE_STOPPED_FOR_GC;
  state->is_serving = true;
}

static struct lisp_place place_at(struct memory *memory, uint64_t address, bool is_return) {
  struct lisp_place place = {.kind = IN_NOTHING};
  if (!heap_read(memory, address - WINDOW_REACH, &place.window, sizeof place.window) ||
      (is_return && !call_size_before(&place.window)))
    return place;
  if (code_is_routine(address - is_return))
    place.kind = IN_ROUTINE;
  else if (role_at(address - is_return) == ROLE_CALLS_LISP)
    place.kind = IN_RUNTIME;
  else if (code_find(memory, address - is_return, &place.code))
    place.kind = IN_CODE;
  return place;
}

static struct lisp_place return_at(struct memory *memory, uint64_t slot) {
  return place_at(memory, memory_u64(memory, slot), true);
}

static bool was_full_call(const struct lisp_place *caller) {
  return caller->kind == IN_RUNTIME ||
         call_has_new_frame(&caller->window, call_size_before(&caller->window));
}

static bool was_routine_call(const struct lisp_place *caller) {
  return caller->kind == IN_ROUTINE || (caller->kind == IN_CODE && !was_full_call(caller));
}

static struct snapshot_taker taker_of(struct walk *walk) {
  struct lisp_walk *state = state_of(walk);
  return (struct snapshot_taker){&walk->memory, walk->sample.header.time, &state->scratch,
                                 !state->is_stopped_for_gc || walk->memory.pipe};
}

static void name_frame(struct walk *walk, const struct code_object *code) {
  struct lisp_walk *state = state_of(walk);
  struct frame *frame = walk_last_frame(walk);
  if (state->is_serving) walk_mark_machinery(walk, walk->sample.frame_count - 1U);
  state->is_serving = false;
  *frame = (struct frame){code_id(code), (uint32_t)(frame->value - code->text), FRAME_CODE,
                          frame->flags};
  struct snapshot_taker taker = taker_of(walk);
  state->is_compiling |= snapshot_code(&taker, code);
}

static void name_stub(struct walk *walk, uint64_t address, uint32_t size, const char *name) {
  struct frame *frame = walk_last_frame(walk);
  *frame = (struct frame){code_stub_id(address), (uint32_t)(frame->value - address), FRAME_CODE,
                          frame->flags | FRAME_MACHINERY};
  struct snapshot_taker taker = taker_of(walk);
  snapshot_stub(&taker, address, size, name);
}

/* Makes the caller the current frame, and adds it. */
static bool return_to(struct walk *walk, uint64_t slot, uint64_t frame_pointer) {
  uint64_t address = memory_u64(&walk->memory, slot);
  walk->registers = (struct registers){
      {[REGISTER_PC] = address, [REGISTER_SP] = slot + WORD, [REGISTER_FP] = frame_pointer}};
  walk->is_interrupted = false;
  return walk_add_return(walk, address);
}

static uint64_t outer_frame(struct walk *walk) {
  return memory_u64(&walk->memory, walk->registers.value[REGISTER_FP]);
}

/* The way out of a frame that is all there, to `caller`. */
static bool leave_by(struct walk *walk, uint64_t frame, struct lisp_place *caller) {
  *caller = return_at(&walk->memory, frame + WORD);
  return caller->kind != IN_NOTHING && frame + WORD >= walk->registers.value[REGISTER_SP] &&
         return_to(walk, frame + WORD, memory_u64(&walk->memory, frame));
}

static bool leave_at(struct walk *walk, uint64_t slot, uint64_t frame, struct lisp_place *caller) {
  *caller = return_at(&walk->memory, slot);
  return caller->kind != IN_NOTHING && return_to(walk, slot, frame);
}

/* The kernel shows no frame pointer for a thread that waits. Frames have a size that the code's
 * first instructions give, and the stack is aligned for a call of C. A frame that is further up,
 * past data of dynamic extent, could be a stale one, so that is marked as a cut. */
static bool search_frame(struct walk *walk, const struct code_object *code,
                         struct lisp_place *caller) {
  struct memory *memory = &walk->memory;
  uint8_t prolog[PROLOG_BYTES];
  heap_read(memory, code->text + code_entry(memory, code, 0) + ENTRY_HEADER_SIZE, prolog,
            sizeof prolog);
  uint64_t first = walk->registers.value[REGISTER_SP] + call_frame_size(prolog, sizeof prolog);
  for (uint64_t frame = first; frame < first + SEARCHED_WORDS * WORD; frame += WORD) {
    uint64_t outer = memory_u64(memory, frame);
    if (outer <= frame || outer % WORD) continue;
    *caller = return_at(memory, frame + WORD);
    if (caller->kind == IN_NOTHING) continue;
    return (frame <= first + 2 * WORD || walk_add_cut(walk)) && leave_by(walk, frame, caller);
  }
  return false;
}

static bool leave_code(struct walk *walk, struct lisp_place *place) {
  const uint64_t *value = walk->registers.value;
  uint64_t frame = value[REGISTER_FP], top = value[REGISTER_SP];
  struct code_object code = place->code;
  if (!frame) return search_frame(walk, &code, place);
  if (!walk->is_interrupted) return leave_by(walk, frame, place);
  switch (call_phase(&place->window)) {
  case PHASE_ENTERING: return leave_at(walk, top, outer_frame(walk), place);
  case PHASE_RETURNING: return leave_at(walk, top, frame, place);
  case PHASE_RETURNING_MANY: return leave_at(walk, value[REGISTER_RBX] - WORD, frame, place);
  default:
    return leave_by(walk, call_has_new_frame(&place->window, 0) ? outer_frame(walk) : frame, place);
  }
}

/* For code that has pushed nothing: a trampoline, or a routine at its start. The frame pointer is
 * the caller's, unless a frame has been made for the function that all this leads to. */
static bool leave_bare(struct walk *walk, struct lisp_place *caller) {
  struct memory *memory = &walk->memory;
  uint64_t frame = walk->registers.value[REGISTER_FP], top = walk->registers.value[REGISTER_SP];
  *caller = return_at(memory, top);
  if (caller->kind == IN_NOTHING) return false;
  bool has_frame =
      was_full_call(caller) || memory_u64(memory, frame + WORD) == memory_u64(memory, top);
  return return_to(walk, top, has_frame ? outer_frame(walk) : frame);
}

/* Some routines make a frame, some push a few words, and most do neither. */
static bool leave_routine(struct walk *walk, struct lisp_place *place) {
  struct memory *memory = &walk->memory;
  uint64_t frame = walk->registers.value[REGISTER_FP], top = walk->registers.value[REGISTER_SP];
  if (walk->is_interrupted && call_phase(&place->window) == PHASE_RETURNING)
    return leave_at(walk, top, frame, place);
  if (walk->is_interrupted && leave_bare(walk, place)) return true;
  *place = return_at(memory, frame + WORD);
  if (was_routine_call(place)) return leave_by(walk, frame, place);
  for (uint64_t slot = top; slot < top + ROUTINE_WORDS * WORD && slot < frame; slot += WORD) {
    *place = return_at(memory, slot);
    if (was_routine_call(place)) return return_to(walk, slot, frame);
  }
  return walk_add_cut(walk) && leave_by(walk, frame, place);
}

/* C calls Lisp through a few instructions that SBCL has put into a vector. */
static bool leave_wrapper(struct walk *walk) {
  struct window window;
  uint64_t address = walk->registers.value[REGISTER_PC], frame = walk->registers.value[REGISTER_FP];
  memory_read(&walk->memory, address - WINDOW_REACH, &window, sizeof window);
  int64_t size = call_wrapper_size(&window);
  unsigned call_size = call_size_before(&window);
  if (size < 0 || !call_size || !frame) return false;
  name_stub(walk, address - call_size, call_size, "alien callback");
  return return_to(walk, frame + WORD + (uint64_t)size, outer_frame(walk));
}

/* Goes on from the current frame, which has been added, until that is a native one. */
static void walk_lisp(struct walk *walk, struct lisp_place place) {
  lisp_thread_name(walk);
  bool goes_on = true;
  while (goes_on && place.kind != IN_RUNTIME) {
    if (place.kind == IN_CODE) name_frame(walk, &place.code);
    goes_on = place.kind == IN_CODE ? leave_code(walk, &place) : leave_routine(walk, &place);
  }
  /* This may lead to another stack: the first thread has left the one that the process began on. */
  if (goes_on && return_to(walk, walk->registers.value[REGISTER_FP] + WORD, outer_frame(walk))) {
    note_native_frame(walk);
    if (!is_in_runtime(walk->registers.value[REGISTER_PC])) leave_wrapper(walk);
    return;
  }
  state_of(walk)->is_lost = true;
  walk->registers = (struct registers){0};
}

static bool visit_stub(struct walk *walk) {
  uint64_t address = walk->registers.value[REGISTER_PC];
  struct lisp_place caller = return_at(&walk->memory, walk->registers.value[REGISTER_SP]);
  if (caller.kind == IN_NOTHING) return false;
  name_stub(walk, address, STUB_SIZE, "trampoline");
  if (leave_bare(walk, &caller)) walk_lisp(walk, caller);
  return true;
}

static bool is_ours(const struct walk *walk) {
  return sbcl.is_present && (!walk->host || walk->host == &sbcl_host);
}

bool lisp_stack_visit(struct walk *walk, bool is_in_library) {
  if (!is_ours(walk)) return false;
  if (is_in_library) note_native_frame(walk);
  /* The stack of a thread that waits may be cut before it reaches Lisp code. */
  if (is_in_runtime(walk->registers.value[REGISTER_PC])) lisp_thread_name(walk);
  if (is_in_library || !heap_is_known(&walk->memory)) return false;
  struct lisp_place place =
      place_at(&walk->memory, walk->registers.value[REGISTER_PC], !walk->is_interrupted);
  if (place.kind == IN_NOTHING)
    return walk->is_interrupted ? visit_stub(walk) : leave_wrapper(walk);
  walk_lisp(walk, place);
  return true;
}

/* Foreign code without unwind tables either keeps frame pointers or leaves Lisp's alone. */
bool lisp_stack_recover(struct walk *walk) {
  struct memory *memory = &walk->memory;
  if (!is_ours(walk) || !heap_is_known(memory) || (walk->host && state_of(walk)->is_lost))
    return false;
  uint64_t frame = walk->registers.value[REGISTER_FP];
  for (int i = 0; i < FOREIGN_FRAMES && frame >= walk->registers.value[REGISTER_SP]; i++) {
    struct lisp_place caller = return_at(memory, frame + WORD);
    if (caller.kind == IN_CODE || caller.kind == IN_ROUTINE) {
      /* The frames that would show this thread to be stopped for GC may be among those missing. */
      state_of(walk)->is_stopped_for_gc |= *sbcl.is_collecting && !state_of(walk)->is_collecting;
      if (!leave_by(walk, frame, &caller)) return false;
      walk_lisp(walk, caller);
      return !state_of(walk)->is_lost;
    }
    uint64_t outer = memory_u64(memory, frame);
    if (outer <= frame) break;
    frame = outer;
  }
  return false;
}

void lisp_stack_finish(struct walk *walk) {
  const struct lisp_walk *state = state_of(walk);
  if (state->is_collecting || state->is_stopped_for_gc)
    walk->sample.category = CATEGORY_GC;
  else if (state->is_compiling)
    walk->sample.category = CATEGORY_COMPILER;
}
