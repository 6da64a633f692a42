#include "vm-plugin/hosts/hotspot/callers.h"

#include "vm-plugin/hosts/hotspot/methods.h"

#include <dlfcn.h>

_Atomic uint64_t hotspot_return_barrier;

/* How many words a stub pushes before it has a frame; how many it may save around a call. */
enum { PUSHED_MOST = 12, SAVED_MOST = 512 };
enum { FRAME_MOST = 64 << 10, CALL_STUB_REACH = 320, ARGUMENTS_MOST = 256 * 8 };

struct java_frame linked_caller(struct memory *memory, uint64_t fp) {
  return (struct java_frame){memory_u64(memory, fp + 8), fp + 16, memory_u64(memory, fp)};
}

static struct java_frame caller_by_size(struct memory *memory, uint64_t sp, uint64_t size) {
  return linked_caller(memory, sp + size - 16);
}

/* Whether Java code may return there. The interpreter pushes its return addresses itself, and the
 * JVM sends a deoptimised frame to a stub at the end of its code. */
static bool is_java_return(uint64_t address) {
  struct blob blob;
  uint64_t target;
  return is_in_interpreter(address) || edge_follows_call(address, &target) ||
         (address && address == hotspot_return_barrier) ||
         (blob_find(address, &blob) && blob.number && address >= blob.stubs);
}

/* Whether the frame is where a compiled method's size says, so that it has a caller too. */
static bool holds_up(struct memory *memory, struct java_frame frame) {
  struct blob blob;
  if (!is_java_return(frame.pc) || !blob_find(frame.pc, &blob)) return false;
  if (!blob.number) return true;
  return blob.frame_size && is_java_return(caller_by_size(memory, frame.sp, blob.frame_size).pc);
}

static bool take(struct java_frame *frame, struct java_frame caller, bool is_right) {
  if (is_right) *frame = caller;
  return is_right;
}

static bool is_call_to(const struct blob *blob, uint64_t address) {
  uint64_t target;
  return edge_follows_call(address, &target) && target >= blob->code && target < blob->end;
}

/* ---- The interpreter ---- */

static bool is_named(const struct codelet *codelet, const char *prefix) {
  return text_has_prefix(text_of(codelet->name), prefix);
}

/* An entry gets the method in rbx and its caller's stack pointer in r13. It holds the return
 * address in rax while it makes room for the locals. */
static bool leave_entry(struct walk *walk, uint64_t link, struct java_frame *frame,
                        struct activation *activation) {
  const uint64_t *value = walk->registers.value;
  *activation = (struct activation){value[REGISTER_RBX], 0};
  struct java_frame caller = {memory_u64(&walk->memory, frame->sp), value[REGISTER_R13], frame->fp};
  if (link && frame->pc >= link) {
    caller = linked_caller(&walk->memory, frame->fp);
    bool is_saved = frame->sp <= frame->fp + SLOT_CALLER_SP;
    caller.sp =
        is_saved ? memory_u64(&walk->memory, frame->fp + SLOT_CALLER_SP) : value[REGISTER_R13];
  }
  /* One that computes a function such as sin pushes its argument, or aligns the stack. */
  for (uint64_t slot = frame->sp; !link && slot < frame->sp + 32 && !is_java_return(caller.pc);)
    caller.pc = memory_u64(&walk->memory, slot += 8);
  if (!is_java_return(caller.pc)) caller.pc = value[REGISTER_RAX];
  return take(frame, caller, holds_up(&walk->memory, caller));
}

bool leave_interpreted(struct walk *walk, bool is_innermost, struct java_frame *frame,
                       struct activation *activation) {
  struct memory *memory = &walk->memory;
  struct codelet codelet;
  struct java_frame caller;
  *activation = (struct activation){0};
  if (is_innermost && walk->is_interrupted &&
      edge_follow(memory, walk->registers, &caller) == ENDING_RETURN)
    return take(frame, caller, holds_up(memory, caller));
  bool is_known = is_innermost && codelet_find(frame->pc, &codelet);
  /* It goes on working after it has left a frame. The frame pointer may then be any method's. */
  if (is_known && is_named(&codelet, "exception handling") &&
      memory_u64(memory, frame->fp + SLOT_CALLEE_SP))
    return false;
  if (is_known && is_named(&codelet, "method entry")) {
    uint64_t link = edge_frame_link(&codelet);
    if (!link || frame->pc < link || (walk->is_interrupted && frame->sp > frame->fp + SLOT_METHOD))
      return leave_entry(walk, link, frame, activation);
  }
  if (frame->fp < frame->sp) return false;
  activation->method = memory_u64(memory, frame->fp + SLOT_METHOD);
  /* The slot is brought up to date only before a call that may look at it. */
  activation->bytecode = is_innermost ? walk->registers.value[REGISTER_R13] : 0;
  if (!is_innermost || !method_has_bytecode(memory, activation->method, activation->bytecode))
    activation->bytecode =
        frame->sp <= frame->fp + SLOT_BYTECODE ? memory_u64(memory, frame->fp + SLOT_BYTECODE) : 0;
  caller = linked_caller(memory, frame->fp);
  caller.sp = memory_u64(memory, frame->fp + SLOT_CALLER_SP);
  return take(frame, caller, caller.sp > frame->fp && is_in_code_cache(caller.pc));
}

/* ---- Compiled methods ---- */

static struct java_frame frameless_caller(struct memory *memory, struct java_frame frame) {
  return (struct java_frame){memory_u64(memory, frame.sp), frame.sp + 8, frame.fp};
}

/* The caller's frame pointer is still in its register. */
static struct java_frame caller_in_prolog(struct memory *memory, struct java_frame frame,
                                          uint64_t depth) {
  if (depth == 8 && frame.fp == frame.sp)
    return linked_caller(memory, frame.sp); /* or was, just now */
  frame.sp += depth;
  return frameless_caller(memory, frame);
}

/* The wrapper of a method handle's call has no frame, but may have saved registers for a
 * collector's barrier. What lies below the stack pointer is left from earlier calls. */
static bool leave_wrapper(struct walk *walk, const struct blob *blob, struct java_frame *frame) {
  for (uint64_t words = 0; words < SAVED_MOST; words++) {
    struct java_frame caller = frameless_caller(
        &walk->memory, (struct java_frame){frame->pc, frame->sp + 8 * words, frame->fp});
    bool is_likely = (walk->is_interrupted && words < 2) || is_call_to(blob, caller.pc);
    if (take(frame, caller, is_likely && holds_up(&walk->memory, caller))) return true;
  }
  return false;
}

bool leave_compiled(struct walk *walk, bool is_innermost, const struct blob *blob,
                    struct java_frame *frame) {
  struct memory *memory = &walk->memory;
  struct java_frame caller = caller_by_size(memory, frame->sp, blob->frame_size), later;
  if (!is_innermost) return take(frame, caller, blob->frame_size && is_in_code_cache(caller.pc));
  if (!blob->frame_size) return leave_wrapper(walk, blob, frame);

  uint64_t depth;
  enum ending ending = edge_follow(memory, walk->registers, &later);
  if (walk->is_interrupted && frame->pc >= blob->stubs) {
    caller = frameless_caller(memory, *frame);
  } else if (walk->is_interrupted && edge_in_prolog(blob, frame->pc, &depth)) {
    caller = caller_in_prolog(memory, *frame, depth);
  } else if (ending == ENDING_RETURN || ending == ENDING_LEAVE) {
    caller = later;
  } else if (walk->is_interrupted && edge_in_epilog(blob, frame->pc, &depth)) {
    caller = depth ? linked_caller(memory, frame->sp) : frameless_caller(memory, *frame);
  } else if (ending == ENDING_JUMP && later.sp - frame->sp != blob->frame_size - 8) {
    /* The slow path of a collector's barrier has saved registers below the frame. */
    caller = caller_by_size(memory, later.sp, blob->frame_size);
  }
  if (take(frame, caller, holds_up(memory, caller))) return true;
  /* Slow paths at the end of the code may run without the frame, or with more on the stack. */
  caller = frameless_caller(memory, *frame);
  if (take(frame, caller, walk->is_interrupted && holds_up(memory, caller))) return true;
  for (uint64_t words = 0; words < SAVED_MOST; words++) {
    uint64_t target;
    caller = caller_by_size(memory, frame->sp + 8 * words, blob->frame_size);
    bool is_proven =
        edge_follows_call(caller.pc, &target) && target >= blob->code && target <= blob->entry;
    if (take(frame, caller, (is_proven || words <= 2) && holds_up(memory, caller))) return true;
  }
  return false;
}

bool find_resumer(struct memory *memory, const struct blob *resumer, struct java_frame *frame) {
  for (uint64_t sp = (frame->sp + 15) / 16 * 16; sp < frame->sp + ARGUMENTS_MOST; sp += 16)
    if (holds_up(memory, caller_by_size(memory, sp, resumer->frame_size))) return (frame->sp = sp);
  return false;
}

/* ---- Stubs ---- */

bool is_native_return(struct memory *memory, uint64_t address) {
  struct dl_find_object object;
  return !is_in_code_cache(address) && library_find_object(address, &object) &&
         machine_is_return_address(memory, address);
}

/* Many stubs share a blob. If one keeps no frame pointer, the register may be that of a method
 * further out, which another of them has called. */
static bool is_own_link(const struct blob *blob, struct java_frame linked) {
  uint64_t target;
  return is_call_to(blob, linked.pc) && edge_follows_call(linked.pc, &target) &&
         edge_links_frame(target);
}

/* An adapter holds the return address in rax while it moves the arguments. */
static bool leave_frameless(struct walk *walk, const struct blob *blob, struct java_frame *frame) {
  const uint64_t *value = walk->registers.value;
  struct memory *memory = &walk->memory;
  struct java_frame caller = frameless_caller(memory, *frame);
  if (!is_java_return(caller.pc))
    caller = (struct java_frame){value[REGISTER_RAX], frame->sp, frame->fp};
  struct java_frame moved = {caller.pc, value[REGISTER_R13], frame->fp};
  enum adapter_state state =
      moved.sp - frame->sp < FRAME_MOST ? edge_adapter_state(blob, frame->pc) : ADAPTER_NOT;
  if (state == ADAPTER_R13_IS_SLOT) moved = frameless_caller(memory, moved);
  return take(frame, moved, state && holds_up(memory, moved)) ||
         take(frame, caller, holds_up(memory, caller));
}

/* For a stub whose frame has a size. */
static bool leave_sized(struct walk *walk, bool is_interrupted, const struct blob *blob,
                        struct java_frame *frame) {
  struct memory *memory = &walk->memory;
  struct java_frame caller = caller_by_size(memory, frame->sp, blob->frame_size);
  if (!is_interrupted) return take(frame, caller, is_in_code_cache(caller.pc));
  uint64_t depth = 0;
  if (edge_links_frame(frame->pc) || edge_in_prolog(blob, frame->pc, &depth))
    caller = caller_in_prolog(memory, *frame, depth);
  else if (edge_links_frame(frame->pc - 1))
    caller = caller_in_prolog(memory, *frame, 8);
  else if (frame->pc == blob->code) /* an exception arrives, with its place in rdx */
    caller = (struct java_frame){walk->registers.value[REGISTER_RDX], frame->sp, frame->fp};
  return take(frame, caller, holds_up(memory, caller));
}

/* Searches the stack for a return address. A stub that was jumped to has no call that leads to it,
 * but has pushed little. */
static bool search_caller(struct walk *walk, const struct blob *blob, struct java_frame *frame) {
  struct memory *memory = &walk->memory;
  for (uint64_t words = 0; words < SAVED_MOST; words++) {
    uint64_t slot = frame->sp + 8 * words;
    struct java_frame caller = linked_caller(memory, slot - 8);
    /* Most stubs that push anything begin with rbp. */
    if (!words || caller.fp - slot > FRAME_MOST) caller.fp = frame->fp;
    bool is_near = words < PUSHED_MOST, is_proven = is_call_to(blob, caller.pc);
    if (is_proven) caller.sp += edge_popped_arguments(caller.pc);
    if (take(frame, caller, (is_near || is_proven) && holds_up(memory, caller))) return true;
    if (take(frame, caller, is_near && walk->is_interrupted && is_native_return(memory, caller.pc)))
      return true;
  }
  return false;
}

/* The JVM knows the frames only of the stubs in which a thread can stop for it. For the others, the
 * proof of a return address is that the call before it leads here. */
bool leave_stub(struct walk *walk, bool is_innermost, const struct blob *blob,
                struct java_frame *frame) {
  struct memory *memory = &walk->memory;
  bool is_interrupted = is_innermost && walk->is_interrupted;
  struct java_frame caller, linked = {0};
  enum ending ending = is_interrupted ? edge_follow(memory, walk->registers, &caller) : ENDING_NONE;
  if (ending >= ENDING_RETURN) caller.sp += edge_popped_arguments(caller.pc);
  if (ending >= ENDING_RETURN &&
      take(frame, caller, holds_up(memory, caller) || is_native_return(memory, caller.pc)))
    return true;
  if (frame->fp - frame->sp < FRAME_MOST) linked = linked_caller(memory, frame->fp);
  if (take(frame, linked, is_own_link(blob, linked))) return true;

  if (blob->frame_size) return leave_sized(walk, is_interrupted, blob, frame);

  /* Native code enters Java through stubs that keep a frame pointer. */
  uint64_t call_stub = field_of(0, hotspot.call_stub_return);
  if (frame->pc == call_stub) return take(frame, linked, linked.pc);
  if (edge_has_first_frame(blob, *frame) &&
      take(frame, linked, is_native_return(memory, linked.pc)))
    return true; /* an upcall of the foreign function interface */
  bool is_way_in = !is_innermost || frame->pc - call_stub + CALL_STUB_REACH < 2 * CALL_STUB_REACH;
  bool has_arguments = edge_popped_arguments(memory_u64(memory, frame->sp));
  if (is_innermost && !has_arguments && leave_frameless(walk, blob, frame)) return true;
  if (is_way_in && take(frame, linked, is_native_return(memory, linked.pc))) return true;
  return is_innermost && search_caller(walk, blob, frame);
}
