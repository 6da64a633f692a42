/* Finds the caller of a frame of HotSpot's generated code, which keeps no frame pointer by default.
 * Safe in the signal handler.
 *
 * Each function turns `frame` into its caller, and returns false if it finds none that holds up.
 * The innermost frame of generated code has the walk's registers, and may be half built. All others
 * are whole. */
#pragma once

#include "vm-plugin/hosts/hotspot/edges.h"

/* The slots of an interpreter's frame, in bytes from its frame pointer. The second is 0 unless it
 * is calling a Java method. */
enum {
  SLOT_CALLER_SP = -8,
  SLOT_CALLEE_SP = -16,
  SLOT_METHOD = -24,
  SLOT_LOCALS = -56,
  SLOT_BYTECODE = -64
};

/* The stub that stands for the frames of a virtual thread that are still in the heap, or 0. */
extern _Atomic uint64_t hotspot_return_barrier;

/* What a frame of the interpreter runs. `method` is 0 once the frame is gone. */
struct activation {
  uint64_t method, bytecode;
};

bool leave_interpreted(struct walk *walk, bool is_innermost, struct java_frame *frame,
                       struct activation *activation);
bool leave_compiled(struct walk *walk, bool is_innermost, const struct blob *blob,
                    struct java_frame *frame);
bool leave_stub(struct walk *walk, bool is_innermost, const struct blob *blob,
                struct java_frame *frame);

/* The outermost frame of a virtual thread has its arguments below the frame that resumed it. This
 * moves the stack pointer past them, to that frame of `resumer`. */
bool find_resumer(struct memory *memory, const struct blob *resumer, struct java_frame *frame);

/* Whether an address follows a call in a library. */
bool is_native_return(struct memory *memory, uint64_t address);

/* By the frame pointer alone. */
struct java_frame linked_caller(struct memory *memory, uint64_t fp);
