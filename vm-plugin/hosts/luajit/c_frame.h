/* Finds the interpreter's frame on the C stack, and the innermost Lua frame that runs in it. Safe
 * in a signal handler.
 *
 * The interpreter keeps the Lua frame's base in rdx and its PC in rbx, and stores them only when it
 * must. So a sample has to work out which copy is current, by checking that they fit together. */
#ifndef HOSTS_LUAJIT_C_FRAME_H
#define HOSTS_LUAJIT_C_FRAME_H

#include "vm-plugin/hosts/luajit/frames.h"
#include "vm-plugin/hosts/luajit/state.h"

struct c_frame {
  uint64_t address;
  struct state *state;
  uint64_t thread_address;
  struct lj_thread thread;
};

/* Takes the C frame to be at `address`, if it names a thread of a state that we have entered. */
bool c_frame_at(struct memory *memory, uint64_t address, struct c_frame *frame);

/* The address of the same thread's next C frame further out, or 0. */
uint64_t c_frame_previous(struct memory *memory, uint64_t address);

/* Whether the C frame at `address` is still on the stack, though its thread has left it. */
bool c_frame_is_abandoned(struct memory *memory, uint64_t address);

/* The innermost C frame of the thread that `state` is running, if it lies from `low` to `high`. */
bool c_frame_of_state(struct memory *memory, struct state *state, uint64_t low, uint64_t high,
                      struct c_frame *frame);

/* Searches the C stack from `low` to `high` for some thread's innermost C frame. */
bool c_frame_search(struct memory *memory, uint64_t low, uint64_t high, struct c_frame *frame);

/* If `pc` is where a C frame is being built or taken down, gives the address that it has when it is
 * whole; else 0. */
uint64_t c_frame_incomplete(uint64_t pc, uint64_t stack_pointer);

/* Finds the innermost Lua frame of a C frame. `trace_base` is the base of the trace being entered
 * or left, or 0. */
bool c_frame_top(struct walk *walk, const struct c_frame *c_frame, uint64_t trace_base,
                 struct lua_frame *top);

#endif
