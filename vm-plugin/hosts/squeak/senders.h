/* Adds the Smalltalk stack to a sample, innermost first. Safe in a signal handler. Call these only
 * while the VM is not moving objects. Where a stack cannot be followed it is marked as cut. */
#pragma once

#include "vm-plugin/hosts/squeak/snapshot.h"

/* The host's part of a walk, in its `host_bytes`. */
struct squeak_walk {
  uint64_t first_frame_register; /* the interpreter's, as it was where the thread was stopped */
  enum anchor { ANCHOR_INTERPRETER, ANCHOR_GENERATED, ANCHOR_HEARTBEAT } anchor;
  uint16_t index;             /* of the anchor: the innermost machine frame that runs Smalltalk */
  struct registers registers; /* of that frame */
  struct snapshot_scratch scratch;
};

_Static_assert(sizeof(struct squeak_walk) <= WALK_HOST_BYTES, "it fits in the walk");

static inline struct squeak_walk *squeak_walk_of(struct walk *walk) {
  return (struct squeak_walk *)walk->host_bytes;
}

/* A stack is a chain of contexts. In Cog its younger parts are frames on small stack pages. */
struct activation {
  uint64_t frame, context; /* one of them; neither if the chain cannot be followed */
  uint64_t return_address; /* where it will go on, if that is known */
};

/* Returns false, having added nothing, if it cannot name the first method. */
bool senders_add(struct walk *walk, struct activation first);

/* ---- The rest is only for Cog ---- */

/* Offsets from a frame pointer. The method is checked to be one, and the context to be the one that
 * led to the frame. */
enum {
  FRAME_SENDER = 0,
  FRAME_RETURN_ADDRESS = 8,
  FRAME_LAST_ARGUMENT = 16,
  FRAME_METHOD = -8, /* its code, with flags in the low bits, or the method if it is interpreted */
  FRAME_CONTEXT = -16,
  FRAME_INTERPRETED_ARGUMENTS = -23, /* a byte: how many */
  FRAME_LEAST_SIZE = 24,             /* below the frame pointer, once it is whole */
  FRAME_METHOD_FLAGS = 7
};

static inline uint64_t frame_method(struct memory *memory, uint64_t frame) {
  return memory_u64(memory, frame + FRAME_METHOD) & ~(uint64_t)FRAME_METHOD_FLAGS;
}

struct activation sender_of_frame(struct memory *memory, uint64_t frame);

/* For a stack page whose last frame has been left: the sender is found above `top`. */
struct activation sender_of_page(struct memory *memory, uint64_t top);

/* Whether a process ends there. */
bool senders_end_at(struct memory *memory, struct activation activation);

/* The frame for an address in the entry, with those flags. If the code cannot be described, that is
 * its method's, or else of no kind. */
struct frame frame_in_entry(struct walk *walk, const struct zone_entry *entry, uint64_t address,
                            uint16_t flags);
