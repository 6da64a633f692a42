/* Puts the Python frames among the native ones. A call's record lies in the machine frame that runs
 * it, so its Python frames are added once the walk has passed that address. */
#include "vm-plugin/hosts/cpython/stack.h"

#include "vm-plugin/hosts/cpython/calls.h"
#include "vm-plugin/kit/native_frames.h"

#include <dlfcn.h>

enum {
  VM_FRAMES_KEPT = 12, /* of the innermost; those between Python frames say nothing */
  VM_FRAMES_MOST = 8192
};

struct cpython_walk {
  struct loop_calls calls;
  size_t next, next_end; /* the first item that is yet to be added, and the end of its call */
  size_t vm_frames;
  struct registers in_loop; /* of the previous frame if that was the loop in a call; else no PC */
  uint16_t python_end;      /* how many frames there were after the last Python frame, or 0 */
  uint16_t vm_end;          /* the same for the VM's machine frames */
  uint16_t category;
  bool is_last_spare;    /* the frame added last is the VM's, and is needed only as its outermost */
  bool has_met_loop;     /* since the last Python frame */
  bool has_foreign_code; /* a frame so far is in a library other than the VM */
  bool lacks_line;       /* the innermost Python frame has not stored where it is */
  bool is_whole;         /* the stack ends with its last Python frame */
};
_Static_assert(sizeof(struct cpython_walk) <= WALK_HOST_BYTES, "the walk has room for it");

static struct cpython_walk *python_of(struct walk *walk) { return (void *)walk->host_bytes; }

static bool claim(struct walk *walk) {
  if (walk->host) return walk->host == &cpython_host;
  walk->host = &cpython_host;
  struct cpython_walk *python = python_of(walk);
  cpython_calls_begin(&python->calls, walk->registers.value[REGISTER_SP]);
  memset(&python->next, 0, sizeof *python - offsetof(struct cpython_walk, next));
  python->has_foreign_code = walk->sample.frame_count > 1;
  return true;
}

/* ---- The calls that are yet to be placed ---- */

/* The item that ends the next call, or NULL. */
static struct frame *next_call(struct cpython_walk *python) {
  struct loop_calls *calls = &python->calls;
  while (python->next_end < calls->count && calls->items[python->next_end].kind != END_OF_CALL)
    python->next_end++;
  return python->next_end < calls->count ? &calls->items[python->next_end] : NULL;
}

static void find_calls(struct walk *walk, enum walk_place place) {
  struct cpython_walk *python = python_of(walk);
  if (!next_call(python) && cpython_calls_find(walk, &python->calls, place))
    python->next = python->next_end = 0;
}

static void drop_spare(struct walk *walk) {
  struct cpython_walk *python = python_of(walk);
  /* Another host may have taken a frame in between. */
  if (python->is_last_spare && walk->sample.frame_count == python->vm_end)
    walk->sample.frame_count--;
  python->is_last_spare = false;
}

static void add_call(struct walk *walk) {
  struct cpython_walk *python = python_of(walk);
  drop_spare(walk);
  if (python->lacks_line && python->calls.items[python->next].kind == FRAME_GUEST)
    python->calls.items[python->next].detail = 0;
  while (python->next < python->next_end) walk_add(walk, python->calls.items[python->next++]);
  python->next = ++python->next_end;
  python->python_end = walk->sample.frame_count;
  python->has_met_loop = python->lacks_line = false;
}

/* ---- Going on from a call's record ---- */

/* How the loop's frame lies around its record, as a walk has seen it. It is one word, so that
 * threads can share it without a lock. */
struct loop_shape {
  uint32_t return_address;        /* from the start of the loop; 0 until one has been seen */
  uint16_t record, frame_pointer; /* from the stack pointer */
};
static _Atomic struct loop_shape loop_shape;

static void learn_shape(const struct registers *registers, uint64_t record) {
  const uint64_t *value = registers->value;
  struct loop_shape known = loop_shape;
  if (known.return_address || record - value[REGISTER_SP] >= LOOP_FRAME_MOST ||
      record == value[REGISTER_SP] || !range_holds(cpython.loop.hot, value[REGISTER_PC]))
    return;
  loop_shape = (struct loop_shape){(uint32_t)(value[REGISTER_PC] - cpython.loop.hot.start),
                                   (uint16_t)(record - value[REGISTER_SP]),
                                   (uint16_t)(value[REGISTER_FP] - value[REGISTER_SP])};
}

/* Moves the registers into the loop's frame that runs the next call. */
static bool skip_to_loop(struct walk *walk) {
  const struct frame *call = next_call(python_of(walk));
  struct loop_shape shape = loop_shape;
  uint64_t *value = walk->registers.value;
  if (!call || !shape.return_address || call->value <= value[REGISTER_SP] + shape.record)
    return false;
  walk->registers = (struct registers){0};
  value[REGISTER_PC] = cpython.loop.hot.start + shape.return_address;
  value[REGISTER_SP] = call->value - shape.record;
  value[REGISTER_FP] = value[REGISTER_SP] + shape.frame_pointer;
  walk->is_interrupted = false;
  return true;
}

/* ---- Machine frames ---- */

/* Adds the calls that the walk has passed, before the frame at hand. */
static void place_calls(struct walk *walk, bool is_in_vm) {
  struct cpython_walk *python = python_of(walk);
  struct frame own = walk->frames[--walk->sample.frame_count], *call;
  if (is_in_vm) drop_spare(walk);
  while ((call = next_call(python)) && call->value &&
         call->value < walk->registers.value[REGISTER_SP]) {
    learn_shape(&python->in_loop, call->value);
    add_call(walk);
  }
  python->is_last_spare = false;
  python->in_loop.value[REGISTER_PC] = 0;
  walk_add(walk, own);
}

static void visit_vm(struct walk *walk, uint64_t address) {
  struct cpython_walk *python = python_of(walk);
  bool is_in_loop = routine_holds(&cpython.loop, address);
  find_calls(walk, is_in_loop ? AT_LOOP : AT_OTHER_FRAME);
  place_calls(walk, true);
  if (walk_last_frame(walk)->kind == FRAME_CUT) return;
  walk_last_frame(walk)->flags |= FRAME_MACHINERY;
  python->vm_end = walk->sample.frame_count;
  python->is_last_spare = ++python->vm_frames < VM_FRAMES_MOST &&
                          (python->python_end || python->vm_frames > VM_FRAMES_KEPT);
  if (walk->sample.frame_count == 1)
    python->category = is_in_loop ? CATEGORY_INTERPRETER : CATEGORY_RUNTIME;
  if (!python->python_end && routine_holds(&cpython.collector, address)) {
    python->category = CATEGORY_GC;
    walk_mark_machinery(walk, walk->sample.frame_count);
  }
  if (!is_in_loop) return;
  python->has_met_loop = true;
  if (!walk->is_interrupted) python->in_loop = walk->registers;
  struct frame *call = next_call(python);
  if (call && !call->value) call->value = walk->registers.value[REGISTER_SP];
}

/* The JIT's code runs just below the loop's frame, for the same call. It stores where it is only
 * before it calls what could ask. */
static void visit_generated(struct walk *walk) {
  struct cpython_walk *python = python_of(walk);
  find_calls(walk, AT_LOOP);
  const struct frame *call = next_call(python);
  if (!call || call->value - walk->registers.value[REGISTER_SP] >= LOOP_FRAME_MOST) return;
  walk_last_frame(walk)->flags |= FRAME_MACHINERY;
  if (walk->sample.frame_count == 1) python->category = CATEGORY_JIT;
  python->lacks_line =
      !python->python_end && !python->has_foreign_code && python->category != CATEGORY_GC;
  python->vm_end = walk->sample.frame_count;
  python->is_last_spare = python->python_end;
  skip_to_loop(walk);
}

/* A greenlet's stack begins in the middle of another's, which has moved on since. */
static bool ends_in_greenlet(struct walk *walk) {
  struct cpython_walk *python = python_of(walk);
  if (!python->python_end || next_call(python) || python->vm_end + 1 < walk->sample.frame_count ||
      !frame_is_in_library(walk_last_frame(walk), "_greenlet."))
    return false;
  python->is_whole = true;
  walk->registers = (struct registers){0};
  return true;
}

static bool is_vm_code(uint64_t address) {
  if (!cpython.shares_file) return range_holds(cpython.library, address);
  return routine_holds(&cpython.loop, address) || routine_holds(&cpython.collector, address);
}

/* A program may close libpython, and load another library where that was. */
static bool is_vm_loaded(void) {
  struct dl_find_object object;
  return library_find_object(cpython.library.start, &object) &&
         (uintptr_t)object.dlfo_map_start == cpython.library.start &&
         (uintptr_t)object.dlfo_map_end == cpython.library.end;
}

bool cpython_stack_visit(struct walk *walk, bool is_in_library) {
  if (!cpython.library.end) return false;
  uint64_t address = frame_instruction(walk_last_frame(walk));
  if (!cpython.has_run && routine_holds(&cpython.loop, address)) cpython.has_run = true;
  bool is_in_vm = is_vm_code(address);
  bool may_be_compiled = !is_in_library && cpython.has_jit;
  bool is_wanted = walk->host || ((is_in_vm || may_be_compiled) && is_vm_loaded());
  if (!cpython.is_known || !is_wanted || !claim(walk)) return false;
  if (is_in_vm) {
    visit_vm(walk, address);
    return true;
  }
  place_calls(walk, false);
  if (walk_last_frame(walk)->kind == FRAME_CUT) return false;
  /* Generated code that calls the loop is a trampoline of -X perf, named after the function. */
  if (!is_in_library && python_of(walk)->python_end == walk->sample.frame_count - 1 &&
      python_of(walk)->python_end)
    walk_last_frame(walk)->flags |= FRAME_MACHINERY;
  if (may_be_compiled) visit_generated(walk);
  python_of(walk)->has_foreign_code |= is_in_library;
  return is_in_library && ends_in_greenlet(walk);
}

bool cpython_stack_recover(struct walk *walk) {
  bool was_ours = walk->host;
  if (!cpython.is_known || !claim(walk)) return false;
  struct cpython_walk *python = python_of(walk);
  if (python->is_whole) return false;
  python->is_last_spare = false;
  python->in_loop.value[REGISTER_PC] = 0;
  if (!python->calls.state) find_calls(walk, AT_CUT);
  if (!was_ours && !python->calls.state) walk->host = NULL;
  return skip_to_loop(walk);
}

/* Stands in for a function in the VM's start and end, beneath the outermost of its frames. That is
 * not the program's entry, which calls the C library first. */
static void add_outside_python(struct walk *walk) {
  size_t vm_end = walk->sample.frame_count - 1U;
  while (vm_end && !(walk->frames[vm_end - 1].flags & FRAME_MACHINERY)) vm_end--;
  if (vm_end < 2 || walk->sample.frame_count == SAMPLE_MAX_FRAMES) return;
  struct frame *outermost = &walk->frames[vm_end - 1];
  memmove(outermost + 1, outermost, (++walk->sample.frame_count - vm_end) * sizeof *outermost);
  *outermost = (struct frame){cpython_outside_function(walk), 0, FRAME_GUEST, 0};
}

void cpython_stack_finish(struct walk *walk) {
  struct cpython_walk *python = python_of(walk);
  if (python->is_whole) walk->sample.frame_count = python->python_end;
  bool is_cut = walk_last_frame(walk)->kind == FRAME_CUT;
  bool lacks_calls = next_call(python) || (python->has_met_loop && !python->calls.state);
  if (lacks_calls && !is_cut) walk_add_cut(walk);
  python->is_last_spare = false;
  while (next_call(python)) add_call(walk);
  if (!python->python_end && !lacks_calls && !is_cut) add_outside_python(walk);
  if (!walk->sample.category) walk->sample.category = python->category;
}
