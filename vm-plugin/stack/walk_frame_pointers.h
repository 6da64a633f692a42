/* Walks through generated code, which has no unwind tables, by its frame pointers.
 *
 * A JIT that keeps none leaves the register as some outer frame had it, and following that would
 * drop frames without a sign. So nothing is followed until the JIT is known to keep them. */
#ifndef VM_PLUGIN_STACK_WALK_FRAME_POINTERS_H
#define VM_PLUGIN_STACK_WALK_FRAME_POINTERS_H

#include "vm-plugin/stack/walk.h"

/* A host knows that its VM keeps them. */
void frame_pointers_trust(void);

/* Else it is judged by the prologs of the code that it reports. */
void frame_pointers_learn(struct text code);

/* Code of the VM's own, much of which runs in its caller's frame. It is taken to be one block. */
void frame_pointers_add_stub(uint64_t address, size_t size);

enum chain_step { CHAIN_GOES_ON, CHAIN_ENDS, CHAIN_BROKEN };

/* Turns the registers into the caller's, if the chain goes on. Safe in the signal handler. */
enum chain_step frame_pointers_leave(struct walk *walk, bool is_in_library);

#endif
