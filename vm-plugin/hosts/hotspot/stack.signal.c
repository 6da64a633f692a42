#include "vm-plugin/hosts/hotspot/stack.h"

#include "vm-plugin/hosts/hotspot/callers.h"
#include "vm-plugin/hosts/hotspot/chunks.h"
#include "vm-plugin/hosts/hotspot/methods.h"

enum { SIGHTINGS_BYTES = 256 << 10 };
enum { FIRST_COPY_AT = 8, SECOND_COPY_AT = 256, THIRD_COPY_AT = 8192 };

struct activities hotspot_activities;
struct reported_code hotspot_reported[REPORTED_NUMBERS];

_Atomic bool hotspot_has_cut_virtual_thread, hotspot_has_run_java;
QUEUE(hotspot_sightings, SIGHTINGS_BYTES);

/* ---- One frame. Each of these adds it, and turns it into its caller ---- */

/* The flags of a frame's address. */
static uint16_t flags_of(const struct walk *walk, bool is_innermost) {
  return is_innermost && walk->is_interrupted ? 0 : FRAME_RETURN;
}

static bool add_machinery(struct walk *walk, bool is_innermost, uint64_t pc) {
  return walk_add(
      walk, (struct frame){pc, 0, FRAME_ADDRESS, flags_of(walk, is_innermost) | FRAME_MACHINERY});
}

static bool pass_interpreted(struct walk *walk, bool is_innermost, struct java_frame *frame) {
  if (is_innermost && !add_machinery(walk, true, frame->pc)) return false;
  if (!hotspot_has_run_java) hotspot_has_run_java = true;
  struct activation activation;
  struct frame guest;
  bool has_caller = leave_interpreted(walk, is_innermost, frame, &activation);
  if (!method_frame(walk, activation.method, activation.bytecode, &guest))
    return has_caller && !activation.bytecode && is_innermost;
  return walk_add(walk, guest) && has_caller;
}

/* Each copy takes room in the profile, so only code with many samples gets several. A count that
 * is lost to another thread does no harm. */
static void count_sighting(struct reported_code *reported, const struct blob *blob) {
  uint32_t count = atomic_load_explicit(&reported->sightings, memory_order_relaxed);
  if (count++ >= THIRD_COPY_AT) return;
  atomic_store_explicit(&reported->sightings, count, memory_order_relaxed);
  struct sighting sighting = {{0}, blob->number, blob->code};
  if (count == FIRST_COPY_AT || count == SECOND_COPY_AT || count == THIRD_COPY_AT)
    queue_send(&hotspot_sightings, &sighting.header, sizeof sighting);
}

static bool add_compiled(struct walk *walk, const struct blob *blob, uint64_t pc, uint16_t flags) {
  if (!walk->sample.frame_count) walk->sample.category = CATEGORY_JIT;
  if (!walk_add(walk,
                (struct frame){blob_code_id(blob), (uint32_t)(pc - blob->code), FRAME_CODE, flags}))
    return false;
  struct reported_code *reported = &hotspot_reported[blob->number % REPORTED_NUMBERS];
  if (reported->number == blob->number) {
    count_sighting(reported, blob);
    return true;
  }
  struct frame guest;
  if (!method_frame(walk, field_of(blob->address, hotspot.code_method), 0, &guest)) return true;
  guest.flags = FRAME_STAND_IN | (flags & FRAME_MACHINERY);
  return walk_add(walk, guest);
}

/* A deoptimised frame returns to a stub, and keeps the address that it had in a slot. */
static bool add_calling(struct walk *walk, const struct blob *blob, struct java_frame frame) {
  uint64_t slot = frame.sp + field_of(blob->address, hotspot.code_saved_pc);
  uint64_t saved = frame.pc >= blob->stubs ? memory_u64(&walk->memory, slot) : 0;
  return add_compiled(walk, blob, saved > blob->code && saved <= blob->stubs ? saved : frame.pc,
                      FRAME_RETURN);
}

/* A call to an interpreted method goes through a stub of the caller's, which is no second call. */
static bool add_running(struct walk *walk, const struct blob *blob, struct java_frame frame) {
  bool is_calling_out =
      frame.pc >= blob->stubs &&
      memory_u64(&walk->memory, frame.sp) - blob->code <= blob->stubs - blob->code;
  return add_compiled(walk, blob, frame.pc, is_calling_out ? FRAME_MACHINERY : 0);
}

static uint64_t resumer_return(struct walk *walk) {
  uint64_t address = hotspot.variables.resumer_return;
  return address ? memory_u64(&walk->memory, address) : 0;
}

static bool pass_compiled(struct walk *walk, bool is_innermost, const struct blob *blob,
                          struct java_frame *frame) {
  if (!(flags_of(walk, is_innermost) ? add_calling : add_running)(walk, blob, *frame)) return false;
  if (frame->pc == resumer_return(walk) && !find_resumer(&walk->memory, blob, frame)) return false;
  return leave_compiled(walk, is_innermost, blob, frame);
}

static bool add_from_heap(struct walk *walk, struct java_frame frame) {
  struct blob blob;
  struct frame guest;
  if (!frame.fp)
    return blob_find(frame.pc, &blob) && (!blob.number || add_calling(walk, &blob, frame));
  return method_frame(walk, memory_u64(&walk->memory, frame.fp + SLOT_METHOD),
                      memory_u64(&walk->memory, frame.fp + SLOT_BYTECODE), &guest) &&
         walk_add(walk, guest);
}

static bool pass_return_barrier(struct walk *walk, struct java_frame *frame) {
  struct blob resumer;
  frame->pc = resumer_return(walk);
  if (!blob_find(frame->pc, &resumer) || !find_resumer(&walk->memory, &resumer, frame))
    return false;
  struct chunk_reader reader = chunks_open(&walk->memory, (uintptr_t)walk->host_hint, frame->sp);
  for (struct java_frame frozen; chunks_next(&walk->memory, &reader, &frozen);)
    reader.failed = !add_from_heap(walk, frozen);
  if (reader.failed && walk->sample.frame_count < SAMPLE_MAX_FRAMES)
    hotspot_has_cut_virtual_thread = true;
  return !reader.failed || walk_add_cut(walk);
}

static bool pass(struct walk *walk, bool is_innermost, struct java_frame *frame) {
  if (is_in_interpreter(frame->pc)) return pass_interpreted(walk, is_innermost, frame);
  if (!is_innermost && frame->pc == hotspot_return_barrier) return pass_return_barrier(walk, frame);
  struct blob blob;
  bool is_known = blob_find(frame->pc, &blob);
  if (is_known && blob.number) return pass_compiled(walk, is_innermost, &blob, frame);
  return add_machinery(walk, is_innermost, frame->pc) && is_known &&
         leave_stub(walk, is_innermost, &blob, frame);
}

/* ---- A run of frames ---- */

static bool is_in_jvm(uint64_t address) {
  return is_in_libjvm(address) ||
         (address >= hotspot.launcher_start && address < hotspot.launcher_end);
}

/* The JVM's own function, and what it has called, work for the Java method outside them. */
static void mark_machinery(struct walk *walk) {
  for (struct frame *frame = walk_last_frame(walk) + 1; frame-- > walk->frames;) {
    if (frame->kind != FRAME_ADDRESS || frame->flags & FRAME_MACHINERY) break;
    frame->flags |= FRAME_MACHINERY;
  }
}

/* Adds the frames from the one that the registers are in, up to the native code that called Java.
 */
static void pass_all(struct walk *walk) {
  uint64_t *value = walk->registers.value;
  struct java_frame frame = {value[REGISTER_PC], value[REGISTER_SP], value[REGISTER_FP]};
  bool goes_on = true;
  for (bool is_innermost = true; goes_on && is_in_code_cache(frame.pc); is_innermost = false)
    goes_on = pass(walk, is_innermost, &frame);
  walk->registers = (struct registers){0};
  walk->is_interrupted = false;
  if (!goes_on || !walk_add_return(walk, frame.pc)) return;
  if (is_in_jvm(frame.pc)) mark_machinery(walk);
  value[REGISTER_PC] = frame.pc;
  value[REGISTER_SP] = frame.sp;
  value[REGISTER_FP] = frame.fp;
}

/* ---- The last Java frame, as the thread notes it before it calls native code ---- */

static bool is_stack_of(struct memory *memory, uint64_t thread, uint64_t sp) {
  uint64_t end = guarded_field(memory, thread, hotspot.thread_stack_end);
  return sp < end && end - sp < guarded_field(memory, thread, hotspot.thread_stack_size) &&
         end - sp < UINT32_MAX;
}

static bool resume_at_anchor(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t thread = (uintptr_t)walk->host_hint, anchor = thread + hotspot.thread_anchor.at;
  uint64_t *value = walk->registers.value, reached = value[REGISTER_SP];
  if (!is_stack_of(memory, thread, reached)) return false;
  uint64_t sp = guarded_field(memory, anchor, hotspot.anchor_sp);
  /* Once Java frames were passed, the anchor is of a part that is already in the sample. */
  if (sp < reached || !is_stack_of(memory, thread, sp)) return false;
  uint64_t pc = guarded_field(memory, anchor, hotspot.anchor_pc) ?: memory_u64(memory, sp - 8);
  if (!is_in_code_cache(pc)) return false;
  walk->registers = (struct registers){0};
  walk->is_interrupted = false;
  value[REGISTER_PC] = pc;
  value[REGISTER_SP] = sp;
  value[REGISTER_FP] = guarded_field(memory, anchor, hotspot.anchor_fp);
  pass_all(walk);
  return value[REGISTER_PC];
}

/* The JVM's few routines in assembly have no unwind entries, and leave the stack alone. */
static bool leave_routine(struct walk *walk) {
  uint64_t *value = walk->registers.value;
  if (!walk->is_interrupted || !is_in_jvm(value[REGISTER_PC]) ||
      walk_last_frame(walk)->detail != CUT_NO_RULE)
    return false;
  uint64_t caller = memory_u64(&walk->memory, value[REGISTER_SP]);
  if (!is_in_jvm(caller) || !is_native_return(&walk->memory, caller)) return false;
  walk->sample.frame_count--;
  walk->is_interrupted = false;
  value[REGISTER_PC] = caller;
  value[REGISTER_SP] += sizeof caller;
  return walk_add_return(walk, caller) && hotspot_visit(walk, true);
}

bool hotspot_recover(struct walk *walk) {
  return hotspot.is_known && (leave_routine(walk) || resume_at_anchor(walk));
}

/* Generated code keeps its thread in r15. */
static void remember_thread(struct walk *walk) {
  uint64_t thread = walk->registers.value[REGISTER_R15];
  if (thread && thread != (uintptr_t)walk->host_hint &&
      is_stack_of(&walk->memory, thread, walk->registers.value[REGISTER_SP]))
    walk->host_hint = (void *)thread;
}

bool hotspot_visit(struct walk *walk, bool is_in_library) {
  if (!hotspot.is_known) return false;
  uint64_t pc = walk->registers.value[REGISTER_PC];
  if (is_in_library ? !is_in_jvm(pc) : !is_in_code_cache(pc)) return false;
  /* A wild address may point into the code cache while the JVM is still setting that up. */
  if (!is_in_library && !walk->is_interrupted && !field_of(0, hotspot.call_stub_return))
    return false;
  if (is_in_library) {
    activities_apply(&hotspot_activities, walk);
    mark_machinery(walk);
  } else {
    remember_thread(walk);
    walk->sample.frame_count--;
    pass_all(walk);
  }
  return true;
}
