/* Reads Lua functions, frames and labels out of the VM's memory. Safe in a signal handler.
 * objects.h says what a `memory` of NULL means. */
#pragma once

#include "vm-plugin/hosts/luajit/state.h"
#include "vm-plugin/kit/frames.h"

struct vm_function {
  unsigned builtin;
  uint64_t address; /* of the prototype, for a Lua function */
  struct lj_prototype prototype;
};

/* `object` is the address of a function, or of a prototype. */
bool function_read(struct memory *memory, uint64_t object, struct vm_function *function);

static inline uint64_t function_bytecode(const struct vm_function *function) {
  return function->address + SIZE_OF(prototype);
}

/* Whether `pc` is the address of one of its bytecodes. */
static inline bool function_holds(const struct vm_function *function, uint64_t pc) {
  return function->builtin == BUILTIN_LUA && pc % sizeof(uint32_t) == 0 &&
         pc - function_bytecode(function) < function->prototype.bytecode_count * sizeof(uint32_t);
}

/* The line of the bytecode at `pc`; 0 if that is not one of its own, or it was stripped. */
uint32_t function_line(struct memory *memory, const struct vm_function *function, uint64_t pc);

/* A frame on a Lua stack. */
struct lua_frame {
  uint64_t base;
  uint64_t link; /* 0: as it stands under `base` */
  uint64_t pc;   /* the bytecode that it is at, or 0 */
};

enum frame_exit {
  EXIT_TO_LUA,  /* to a frame that runs in the same C frame */
  EXIT_TO_TWIN, /* to the first of the two frames that a function with varargs has */
  EXIT_TO_C,    /* to a frame that has called C code, which has entered the VM again */
  EXIT_BROKEN
};

/* Reads the frame's function. Returns false for a frame that the VM has put in as a marker. */
bool frame_function(struct memory *memory, uint64_t base, struct vm_function *function);

/* Turns `frame` into its caller's. `stack` is where the thread's stack begins. */
enum frame_exit frame_leave(struct memory *memory, struct lua_frame *frame, uint64_t stack);

static inline bool frame_is_bottom(const struct lua_frame *frame, uint64_t stack) {
  return frame->base <= stack + frame_header_slots() * SLOT;
}

/* ---- The interpreter's frames on the C stack ----
 *
 * The interpreter keeps the Lua frame's base in rdx and its PC in rbx, and stores them only when it
 * must. So a sample has to work out which copy is current, by checking that they fit together. */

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

/* ---- Each coroutine's labels ----
 *
 * They are kept in a Lua table with weak keys, so that they go when the coroutine does. Lua code
 * makes the entry; C code, which a trace can call through the FFI without stopping, then finds it
 * by hashing as the VM does and changes the number in it. */

/* The VM's hash of a table's key that is an object, other than a string. */
uint32_t key_hash(uint64_t key);

/* The address of a thread's entry, a double; 0 if it has none. */
uint64_t labels_entry(struct memory *memory, const struct state *state, uint64_t thread);

/* A thread's label set, or 0. */
uint64_t labels_of(struct memory *memory, const struct state *state, uint64_t thread);

/* ---- stack.signal.c: the host's part of a stack walk, as kit/host.h describes it ---- */

extern const struct host luajit_host;

bool stack_visit(struct walk *walk, bool is_in_library);
bool stack_recover(struct walk *walk);
void stack_finish(struct walk *walk);
