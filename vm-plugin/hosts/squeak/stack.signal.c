/* A sample keeps its machine frames out to the first that runs Smalltalk: the interpreter, or
 * generated code. They are machinery, and the Smalltalk stack takes the place of the rest. */
#include "vm-plugin/hosts/squeak/stack.h"

#include "vm-plugin/hosts/squeak/methods.h"
#include "vm-plugin/hosts/squeak/senders.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"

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
