/* Walks one thread's stack into a sample: native frames by their unwind tables, with the hosts
 * adding guest frames wherever the walk passes through their VM. Safe in a signal handler. */
#pragma once

#include "vm-plugin/machine/machine.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/stack/libraries.h"

enum { WALK_LIBRARIES = 8, WALK_RETURNS = 1024, WALK_HOST_BYTES = 20 << 10, THREAD_NAME_SIZE = 64 };

struct walk {
  struct registers registers; /* of the frame at hand */
  bool is_interrupted;        /* it was stopped between two instructions, and not in a call */
  bool is_in_chain;           /* it was reached by a frame pointer */
  bool began_in_foreign_code; /* which belongs to no library or host */
  struct memory memory;
  struct known_stack known_stack;
  uint64_t returns[WALK_RETURNS]; /* addresses that earlier walks found to follow a call */
  struct library libraries[WALK_LIBRARIES]; /* those met so far */
  size_t library_count;

  const struct host *host; /* the one that has added frames, if any */
  void *host_hint;         /* a host's own; it lasts from one sample of the thread to the next */
  char thread_name[THREAD_NAME_SIZE]; /* the guest's name for the thread, or ""; it lasts too */

  struct record_sample sample; /* its time is set; a host may set its category and labels */
  struct frame frames[SAMPLE_MAX_FRAMES];

  _Alignas(16) char host_bytes[WALK_HOST_BYTES]; /* for `host`, as it left them */
  struct library_scratch scratch;
};

/* Fills in all of the sample but its weight and thread, from `registers`. Its `memory` has
 * been begun. */
void walk_stack(struct walk *walk, uint64_t now);

/* Set by a walk that meets code which belongs to no library or host. Whoever reads it clears it. */
extern _Atomic bool walk_met_foreign_code;

/* Names a function that begins a stack, though its unwind entry does not say so. Only the first few
 * count. One thread at a time may call it. */
void walk_add_outermost(uint64_t start, uint64_t size);

/* For hosts. Returns false once the stack is full, and marks it as cut. */
bool walk_add(struct walk *walk, struct frame frame);

/* Walks through generated code by its frame pointers.
 *
 * Code that keeps none leaves the register as some outer frame had it, and following that would
 * drop frames without a sign. So it is followed only where the code is known to keep one, or where
 * the stack shows that nothing lies between. */

/* A host knows that all of its VM's code keeps them. */
void frame_pointers_trust(void);
bool frame_pointers_are_trusted(void);

/* Code of the VM's own, much of which runs in its caller's frame. It is taken to be one block. */
void frame_pointers_add_stub(uint64_t address, size_t size);

/* The rest is for the walk itself, and safe in the signal handler. */

/* Whether code that lies in a library, and has no unwind entry there, may be such a stub. */
bool frame_pointers_may_be_stub(uint64_t pc);

enum chain_step { CHAIN_GOES_ON, CHAIN_ENDS, CHAIN_BROKEN };

/* For code that keeps a frame pointer. Turns the registers into the caller's, if the chain goes on.
 */
enum chain_step frame_pointers_leave(struct walk *walk);

/* The same for code that may not. It fails if a return address lies below the frame pointer. */
bool frame_pointers_leave_if_nearest(struct walk *walk);

/* Whether a call comes before `address`. */
bool walk_is_return_address(struct walk *walk, uint64_t address);
