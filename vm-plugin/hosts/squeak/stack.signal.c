/* A sample keeps its machine frames out to the first that runs Smalltalk: the interpreter, or
 * generated code. They are machinery, and the Smalltalk stack takes the place of the rest. */
#include "vm-plugin/hosts/squeak/stack.h"

#include "vm-plugin/hosts/squeak/names.h"
#include "vm-plugin/hosts/squeak/running.h"
#include "vm-plugin/kit/threads.h"

static bool is_generated(uint64_t address) {
  return squeak.heap == HEAP_SPUR && address >= cog.code_start() && address < cog.methods_end();
}

/* Claims the sample, with the last frame as its anchor. */
static bool claim(struct walk *walk, enum anchor anchor) {
  struct squeak_walk *state = squeak_walk_of(walk);
  state->anchor = anchor;
  state->index = (uint16_t)(walk->sample.frame_count - 1);
  state->registers = walk->registers;
  walk->host = &squeak_host;
  /* Without these the walk ends here. */
  walk->registers.value[REGISTER_SP] = walk->registers.value[REGISTER_FP] = 0;
  return true;
}

bool squeak_visit(struct walk *walk, bool is_in_library) {
  (void)is_in_library; /* Cog may have its zone among the program's data */
  if (!squeak.is_found || walk->host) return false;
  if (walk->sample.frame_count == 1)
    squeak_walk_of(walk)->first_frame_register = cog_frame_register(&walk->registers);
  uint64_t address = frame_instruction(walk_last_frame(walk));
  if (range_holds(squeak.interpret, address)) return claim(walk, ANCHOR_INTERPRETER);
  if (range_holds(squeak.heartbeat, address)) return claim(walk, ANCHOR_HEARTBEAT);
  return is_generated(address) && claim(walk, ANCHOR_GENERATED);
}

/* Generated code always calls C from one place on the C stack, and has saved its state by then. The
 * frames that are lost were all machinery, so the cut gives way to the anchor, or to nothing. */
bool squeak_recover(struct walk *walk) {
  if (!squeak.is_found || squeak.heap != HEAP_SPUR || walk->host ||
      !cog_is_c_stack(walk->registers.value[REGISTER_SP]) || !*cog.frame_pointer)
    return false;
  uint64_t caller = memory_u64(&walk->memory, *cog.c_stack_pointer - sizeof caller);
  *walk_last_frame(walk) = is_generated(caller)
                               ? (struct frame){caller, 0, FRAME_ADDRESS, FRAME_RETURN}
                               : (struct frame){0};
  return claim(walk, is_generated(caller) ? ANCHOR_GENERATED : ANCHOR_INTERPRETER);
}

/* What the machine frames say that the VM is doing. */
struct activity {
  unsigned landmarks; /* the flags of them all */
  enum primitive_stage primitive;
};

static bool follows_indirect_call(struct memory *memory, uint64_t address) {
  struct __attribute__((packed)) {
    uint8_t opcode;
    int32_t distance;
  } call;
  memory_read(memory, address - sizeof call, &call, sizeof call);
  return call.opcode != 0xe8 ||
         !range_holds(squeak.library, address + (uint64_t)(int64_t)call.distance);
}

/* The outermost landmark decides the category, and the innermost how far a primitive has come. */
static struct activity read_activity(struct walk *walk, size_t count) {
  struct activity activity = {0};
  for (const struct frame *frame = walk->frames; frame < walk->frames + count; frame++) {
    uint64_t address = frame_instruction(frame);
    if (frame->kind != FRAME_ADDRESS || !range_holds(squeak.library, address)) continue;
    for (const struct squeak_landmark *at = squeak.landmarks;
         at < squeak.landmarks + squeak.landmark_count; at++) {
      if (!range_holds(at->range, address)) continue;
      if (at->category) walk->sample.category = (uint16_t)at->category;
      activity.landmarks |= at->flags;
      if (activity.primitive || squeak.heap != HEAP_SPUR) continue;
      if (at->flags & LANDMARK_ENTERS) activity.primitive = PRIMITIVE_OVER;
      if (at->flags & LANDMARK_DISPATCHES && frame->flags & FRAME_RETURN &&
          follows_indirect_call(&walk->memory, frame->value))
        activity.primitive = PRIMITIVE_RUNNING;
    }
  }
  return activity;
}

static void add_placeholder(struct walk *walk, const char *name) {
  walk_add(walk, (struct frame){placeholder_function(walk, name), 0, FRAME_GUEST, 0});
}

static void add_no_method(struct walk *walk, bool is_moving) {
  enum category category = is_moving ? walk->sample.category : CATEGORY_NONE;
  add_placeholder(walk, category == CATEGORY_GC         ? "(garbage collection)"
                        : category == CATEGORY_COMPILER ? "(compacting generated code)"
                                                        : "(method not known)");
  walk_add_cut(walk);
}

/* Adds the anchor and the Smalltalk stack. Returns false if it named no method. */
static bool add_stack(struct walk *walk, struct frame anchor, enum primitive_stage primitive) {
  if (squeak.heap != HEAP_SPUR) {
    walk_add(walk, anchor);
    uint64_t context = memory_u32(&walk->memory, squeak.active_context);
    return squeak.heap == HEAP_V3 && senders_add(walk, (struct activation){.context = context});
  }
  zone_check(&walk->memory);
  return squeak_walk_of(walk)->anchor == ANCHOR_GENERATED
             ? cog_add_generated(walk, anchor, primitive)
             : cog_add_interpreted(walk, anchor, primitive);
}

void squeak_finish(struct walk *walk) {
  const struct squeak_walk *state = squeak_walk_of(walk);
  walk->sample.frame_count = state->index + 1;
  walk_mark_machinery(walk, walk->sample.frame_count);
  if (state->anchor == ANCHOR_HEARTBEAT) {
    walk_name_thread(walk, text_of("heartbeat"));
    add_placeholder(walk, "(heartbeat thread)");
    return;
  }
  struct activity activity = read_activity(walk, walk->sample.frame_count);
  if (state->anchor == ANCHOR_GENERATED && state->index == 0) walk->sample.category = CATEGORY_JIT;
  struct frame anchor = walk->frames[--walk->sample.frame_count];
  if (activity.landmarks & LANDMARK_IDLES) add_placeholder(walk, "(idle)");
  bool is_moving =
      activity.landmarks & (LANDMARK_MOVES | (squeak.heap == HEAP_SPUR ? 0 : LANDMARK_MOVES_V3));
  if (is_moving && range_holds(squeak.interpret, anchor.value)) walk_add(walk, anchor);
  if (is_moving || !add_stack(walk, anchor, activity.primitive)) add_no_method(walk, is_moving);
}
