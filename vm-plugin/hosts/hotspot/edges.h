/* What the instructions around a place in HotSpot's code show about its frame. The JVM gives the
 * size of a whole frame, and a sample may fall while that is being built or taken down. Safe in the
 * signal handler. */
#pragma once

#include "vm-plugin/hosts/hotspot/code_cache.h"
#include "vm-plugin/kit/frames.h"

enum { REGISTER_RDI = 5, REGISTER_R13 = 13 };

/* A frame that is about to be looked at. A frame of the interpreter needs only `fp`, and one of a
 * compiled method only `sp`. */
struct java_frame {
  uint64_t pc, sp, fp;
};

enum ending {
  ENDING_NONE,
  ENDING_JUMP,   /* it pops and restores, and then jumps: the result is the frame at that jump */
  ENDING_RETURN, /* the result is the caller */
  ENDING_LEAVE   /* likewise, and the frame pointer is still the frame's own */
};

/* Follows the instructions from the registers' PC on, for as long as they only take a frame down.
 */
enum ending edge_follow(struct memory *memory, struct registers registers,
                        struct java_frame *frame);

/* If a compiled method is in a prolog, gives how many bytes of its frame there are below the return
 * address. */
bool edge_in_prolog(const struct blob *blob, uint64_t pc, uint64_t *depth);

/* The same once its epilog has begun to take the frame down, whatever checks follow that. */
bool edge_in_epilog(const struct blob *blob, uint64_t pc, uint64_t *depth);

/* Where an entry of the interpreter has made the frame pointer its own, or 0 if it never does. */
uint64_t edge_frame_link(const struct codelet *codelet);

/* Whether the code at an address begins by making the frame pointer its own. */
bool edge_links_frame(uint64_t address);

/* Whether the blob begins by linking a frame of a fixed size, and `frame` is of that size. */
bool edge_has_first_frame(const struct blob *blob, struct java_frame frame);

/* An adapter from compiled code to the interpreter moves the stack pointer, after it has put in r13
 * its caller's, or the address of its return address. */
enum adapter_state { ADAPTER_NOT, ADAPTER_R13_IS_SP, ADAPTER_R13_IS_SLOT };
enum adapter_state edge_adapter_state(const struct blob *blob, uint64_t pc);

/* How many bytes of arguments the code at a return address begins by popping. */
uint64_t edge_popped_arguments(uint64_t address);

/* Whether the instruction before an address is a call. `target` receives where to, or else 0. */
bool edge_follows_call(uint64_t address, uint64_t *target);
