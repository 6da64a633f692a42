/* What a host uses in the signal handler to put its guest's frames into a sample. Code that runs
 * there lies in a file named *.signal.c, takes no lock and allocates nothing.
 *
 * The walk. The recorder unwinds the machine stack, innermost frame first, and hands the `struct
 * walk` to the host's `visit`, `recover` and `finish` (kit/host.h says when). A host may use:
 *
 *   registers       those of the current frame, by REGISTER_PC, REGISTER_SP and so on; 0 if not
 *                   known. Set them to where unwinding is to go on, or to zeros to end it.
 *   is_interrupted  the current frame was stopped between two instructions, and not in a call.
 *                   Clear it when you move the registers to a caller.
 *   memory          for guarded reads
 *   frames, sample.frame_count
 *                   the frames so far, which a host may change, or drop from the end
 *   sample.header.time, sample.category, sample.labels (kit/labels.h)
 *   host, host_bytes
 *                   set `host` to claim the sample. WALK_HOST_BYTES of `host_bytes` are then yours
 *                   until `finish` returns; they are not cleared.
 *   host_hint       a pointer that lasts from one sample of the thread to the next
 *
 * Guarded reads. memory_read, memory_u64, memory_u32 and memory_u8 give zeros for an address that
 * cannot be read, so follow every pointer of the VM through them. The first read of a page costs a
 * system call, and later ones in the same sample a few instructions. Outside a walk, make a `struct
 * memory` with memory_begin.
 *
 * Which thread. Usually the sampled thread walks its own stack. In wall mode the sampler thread
 * walks for a thread that waits. Then `memory.pipe` is set, every read is a system call, only the
 * PC and the stack pointer are known, and thread-local variables are not the sampled thread's.
 *
 * Adding frames. walk_add appends a `struct frame`: FRAME_GUEST with a function's id (see
 * kit/functions.h) and a line, FRAME_CODE with the id of generated code and an offset, or
 * FRAME_ADDRESS. It returns false once the sample is full. protocol/stream/records.h explains the
 * flags.
 *
 * Unwinding. Generated code has no unwind tables. If it keeps frame pointers, call
 * host_trust_frame_pointers (kit/host.h). Otherwise `visit` must move the registers past the frames
 * that it takes; the others are left as their instructions show. walk_is_return_address says
 * whether a word follows a call. In a
 * caller's frame, only the PC, the stack pointer and the PRESERVED_REGISTERS are known. */
#pragma once

#include "vm-plugin/stack/walk.h"

/* The frame that was added last. A host always finds at least one. */
static inline struct frame *walk_last_frame(struct walk *walk) {
  return &walk->frames[walk->sample.frame_count - 1];
}

/* An address inside the instruction that a FRAME_ADDRESS is at: for a return address, the call. */
static inline uint64_t frame_instruction(const struct frame *frame) {
  return frame->value - (frame->flags & FRAME_RETURN ? 1 : 0);
}

static inline bool walk_add_return(struct walk *walk, uint64_t address) {
  return walk_add(walk, (struct frame){address, 0, FRAME_ADDRESS, FRAME_RETURN});
}

/* Says that frames are missing here, because they could not be read. */
static inline bool walk_add_cut(struct walk *walk) {
  return walk_add(walk, (struct frame){.kind = FRAME_CUT, .detail = CUT_UNREADABLE});
}

/* Marks the first `count` frames as the VM at work, and not functions of the program. */
static inline void walk_mark_machinery(struct walk *walk, size_t count) {
  for (size_t i = 0; i < count; i++) walk->frames[i].flags |= FRAME_MACHINERY;
}
