/* A sample keeps its machine frames out to the first that runs Smalltalk: the interpreter, or
 * generated code. They are machinery, and the Smalltalk stack takes the place of the rest. */
#include "vm-plugin/hosts/squeak/stack.h"

#include "vm-plugin/hosts/squeak/objects.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"
#include "vm-plugin/kit/frames.h"

/* ---- Senders ---- */

/* Adds the Smalltalk stack to a sample, innermost first. Safe in a signal handler. Call these only
 * while the VM is not moving objects. Where a stack cannot be followed it is marked as cut. */

enum {
  CONTEXT_SENDER = 0,
  CONTEXT_PC = 1,
  CONTEXT_METHOD = 3,
  CONTEXT_RECEIVER = 5,
  BLOCK_HOME = 5
};
enum { V3_BLOCK_CONTEXT = 13, V3_METHOD_CONTEXT = 14, SPUR_CONTEXT = 36 }; /* class indices */

/* Offsets from Cog's frame pointer. The method is checked to be one, and the context to be the one
 * that led to the frame. */
enum {
  FRAME_SENDER = 0,
  FRAME_LAST_ARGUMENT = 16,
  FRAME_METHOD = -8, /* its code, with flags in the low bits, or the method if it is interpreted */
  FRAME_CONTEXT = -16,
  FRAME_INTERPRETED_ARGUMENTS = -23, /* a byte: how many */
  FRAME_METHOD_FLAGS = 7
};

/* A stack is a chain of contexts. In Cog its younger parts are frames on small stack pages. */
struct method_activation {
  uint64_t frame, context; /* one of them; neither if the chain cannot be followed */
};

static bool is_context(const struct object *object) {
  if (squeak.heap == HEAP_SPUR) return object->class_index == SPUR_CONTEXT;
  return object->class_index == V3_METHOD_CONTEXT || object->class_index == V3_BLOCK_CONTEXT;
}

static bool is_nil(struct memory *memory, uint64_t reference) {
  struct object object = object_read(memory, reference);
  return object.kind == OBJECT_POINTERS && object.slot_count == 0;
}

static uint64_t function_of_context(struct walk *walk, struct object context) {
  struct memory *memory = &walk->memory;
  if (squeak.heap == HEAP_V3 && context.class_index == V3_BLOCK_CONTEXT)
    context = object_read(memory, object_slot(memory, &context, BLOCK_HOME));
  if (!is_context(&context)) return 0;
  return method_function(walk, object_slot(memory, &context, CONTEXT_METHOD),
                         object_slot(memory, &context, CONTEXT_RECEIVER));
}

static uint64_t method_field(struct memory *memory, uint64_t frame) {
  return memory_u64(memory, frame + FRAME_METHOD) & ~(uint64_t)FRAME_METHOD_FLAGS;
}

static bool is_compiled(uint64_t field) {
  return field >= squeak.methods_start() && field < squeak.methods_end();
}

/* The method whose code begins there. The two refer to each other. */
static uint64_t method_at(struct memory *memory, uint64_t code) {
  uint64_t method = memory_u64(memory, code + offsetof(struct cog_header, method));
  struct object object = object_read(memory, method);
  return object.kind == OBJECT_METHOD && object_slot(memory, &object, 0) == code ? method : 0;
}

/* A block inside a method's code has a short header, which begins with the distance back. */
static uint64_t home_of(struct memory *memory, uint64_t code) {
  return method_at(memory, code) ? code : code - (uint16_t)memory_u32(memory, code);
}

static uint64_t function_of_frame(struct walk *walk, uint64_t frame) {
  struct memory *memory = &walk->memory;
  uint64_t field = method_field(memory, frame);
  if (is_compiled(field)) field = method_at(memory, home_of(memory, field));
  return method_function(walk, field, 0);
}

/* Above the first frame of a page lie its arguments, its receiver, its context and its sender's. */
static struct method_activation sender_of_frame(struct memory *memory, uint64_t frame) {
  uint64_t sender = memory_u64(memory, frame + FRAME_SENDER);
  if (sender) return (struct method_activation){.frame = sender > frame ? sender : 0};
  uint64_t field = method_field(memory, frame);
  uint64_t count = memory_u8(memory, is_compiled(field) ? field + offsetof(struct cog_header, flags)
                                                        : frame + FRAME_INTERPRETED_ARGUMENTS);
  uint64_t own = frame + FRAME_LAST_ARGUMENT + 8 * (count + 1);
  if (memory_u64(memory, own) != memory_u64(memory, frame + FRAME_CONTEXT))
    return (struct method_activation){0};
  return (struct method_activation){.context = memory_u64(memory, own + 8)};
}

/* Returns 0 if it has no method. Otherwise moves on to its sender. */
static uint64_t step(struct walk *walk, struct method_activation *at) {
  struct memory *memory = &walk->memory;
  struct object context = object_read(memory, at->context);
  uint64_t sender = object_slot(memory, &context, CONTEXT_SENDER);
  /* While a context has a frame, it holds the frame's address in place of a sender. */
  if (squeak.heap == HEAP_SPUR && is_context(&context) && is_small_integer(sender)) {
    if (memory_u64(memory, sender - 1 + FRAME_CONTEXT) != at->context) return 0;
    at->frame = sender - 1;
  }
  if (at->frame) {
    uint64_t function = function_of_frame(walk, at->frame);
    *at = sender_of_frame(memory, at->frame);
    return function;
  }
  /* A context that is returning has lost its PC, and its sender may lead into the list of free
   * ones. */
  bool is_alive = is_small_integer(object_slot(memory, &context, CONTEXT_PC));
  at->context = is_alive ? sender : 0;
  return function_of_context(walk, context);
}

static bool add_from(struct walk *walk, struct method_activation at) {
  unsigned count = 0;
  for (uint64_t function; (function = step(walk, &at));) {
    count++;
    if (!walk_add(walk, (struct frame){.value = function, .kind = FRAME_GUEST})) return true;
    /* A return first clears the sender, and no process is only one context deep for long. */
    if (count > 1 && is_nil(&walk->memory, at.context)) return true;
  }
  if (count) walk_add(walk, (struct frame){.kind = FRAME_CUT, .detail = CUT_UNREADABLE});
  return count;
}

/* The interpreter's, from its active context. Returns false, having added nothing, if it cannot
 * name the first method. */
static bool senders_add_active(struct walk *walk) {
  uint64_t context = memory_u32(&walk->memory, squeak.active_context);
  return add_from(walk, (struct method_activation){.context = context});
}

/* Cog's innermost frame that is whole, or 0, for a thread in generated code with these registers.

 * The stack pages lie above the C stack. Cog saves its frame pointer before it goes over to that.
 */
static uint64_t senders_cog_frame(struct walk *walk, const struct registers *registers) {
  struct memory *memory = &walk->memory;
  uint64_t frame = registers->value[REGISTER_FP], top = registers->value[REGISTER_SP];
  if (top <= memory_u64(memory, squeak.c_stack_pointer))
    frame = memory_u64(memory, squeak.frame_pointer);
  else if (top > frame)
    return 0;
  else if (top == frame) /* its method is not pushed yet, or has been popped */
    frame = memory_u64(memory, frame + FRAME_SENDER);
  return frame && function_of_frame(walk, frame) ? frame : 0;
}

/* Whether the frame is of the compiled method that holds `address`. If not, that code has made no
 * frame, or not yet, and the frame is its sender's. */
static bool senders_frame_runs(struct walk *walk, uint64_t frame, uint64_t address) {
  uint64_t field = method_field(&walk->memory, frame);
  if (!is_compiled(field)) return false;
  struct cog_header header;
  uint64_t code = home_of(&walk->memory, field);
  return memory_read(&walk->memory, code, &header, sizeof header) && address - code < header.size;
}

static void senders_add_frames(struct walk *walk, uint64_t frame) {
  add_from(walk, (struct method_activation){.frame = frame});
}

/* ---- The sample ---- */

/* The frame that runs Smalltalk. */
struct anchor {
  struct registers registers;
  uint16_t index;
  bool is_generated;
};

bool squeak_visit(struct walk *walk, bool is_in_library) {
  if (!squeak.is_found || walk->host) return false;
  uint16_t index = (uint16_t)(walk->sample.frame_count - 1);
  uint64_t address = frame_instruction(&walk->frames[index]);
  bool is_interpreter = address >= squeak.interpret && address < squeak.interpret_end;
  if (is_in_library ? !is_interpreter : !zone_holds(address)) return false;
  struct anchor anchor = {walk->registers, index, !is_in_library};
  memcpy(walk->host_bytes, &anchor, sizeof anchor);
  walk->host = &squeak_host;
  /* Without these the walk ends here. */
  walk->registers.value[REGISTER_SP] = walk->registers.value[REGISTER_FP] = 0;
  return true;
}

/* The outermost landmark decides the category. Returns whether objects are being moved. */
static bool mark_machinery(struct walk *walk, size_t count) {
  bool moves_objects = false;
  for (struct frame *frame = walk->frames; frame < walk->frames + count; frame++) {
    if (frame->kind != FRAME_ADDRESS) continue;
    frame->flags |= FRAME_MACHINERY;
    uint64_t address = frame_instruction(frame);
    for (const struct squeak_landmark *at = squeak.landmarks;
         at < squeak.landmarks + squeak.landmark_count; at++) {
      if (address < at->start || address >= at->end) continue;
      if (at->category) walk->sample.category = (uint16_t)at->category;
      moves_objects |= at->moves_objects;
    }
  }
  return moves_objects;
}

static void add_placeholder(struct walk *walk, const char *name, uint16_t flags) {
  walk_add(walk, (struct frame){placeholder_function(walk, name), 0, FRAME_GUEST, flags});
}

static void add_no_method(struct walk *walk) {
  bool is_collecting = walk->sample.category == CATEGORY_GC;
  add_placeholder(walk, is_collecting ? "(garbage collection)" : "(method not known)", 0);
  walk_add_cut(walk);
}

/* Code that has been reported names its own method, and the guest frame after it, which stands in
 * for that, is then dropped. */
static void finish_generated(struct walk *walk, const struct anchor *anchor) {
  struct frame *code = &walk->frames[anchor->index];
  uint64_t address = frame_instruction(code);
  bool is_trampoline = zone_is_trampoline(address);
  if (!is_trampoline) zone_place(walk, code);
  uint64_t frame = squeak.heap == HEAP_SPUR ? senders_cog_frame(walk, &anchor->registers) : 0;
  bool is_own = frame && senders_frame_runs(walk, frame, address);
  if (is_trampoline)
    code->flags |= FRAME_MACHINERY;
  else if (!is_own)
    add_placeholder(walk, "(uncertain code)", FRAME_STAND_IN);

  uint16_t first = walk->sample.frame_count;
  if (frame)
    senders_add_frames(walk, frame);
  else if (is_trampoline)
    add_no_method(walk);
  else
    walk_add_cut(walk);
  if (is_own && first < walk->sample.frame_count) walk->frames[first].flags |= FRAME_STAND_IN;
}

void squeak_finish(struct walk *walk) {
  struct anchor anchor;
  memcpy(&anchor, walk->host_bytes, sizeof anchor);
  walk->sample.frame_count = anchor.index + 1;
  bool moves_objects = mark_machinery(walk, anchor.index + !anchor.is_generated);
  if (anchor.is_generated && anchor.index == 0) walk->sample.category = CATEGORY_JIT;
  if (anchor.is_generated && moves_objects) walk->sample.frame_count--; /* it may be gone */

  if (anchor.is_generated && !moves_objects)
    finish_generated(walk, &anchor);
  else if (moves_objects || squeak.heap != HEAP_V3 || !senders_add_active(walk))
    add_no_method(walk); /* Cog's interpreter keeps its frame in a register that we do not know */
}
