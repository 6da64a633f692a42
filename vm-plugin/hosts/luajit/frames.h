/* Reads Lua functions and frames out of the VM's memory. Safe in a signal handler.
 *
 * With a `memory` of NULL these read directly. That is for the VM's own event handlers, which get
 * their pointers from the VM while it waits for them. */
#ifndef HOSTS_LUAJIT_FRAMES_H
#define HOSTS_LUAJIT_FRAMES_H

#include "vm-plugin/hosts/luajit/layout.h"
#include "vm-plugin/kit/frames.h"

static inline bool vm_read(struct memory *memory, uint64_t address, void *value, size_t size) {
  if (memory) return memory_read(memory, address, value, size);
  memcpy(value, (const void *)address, size);
  return true;
}

static inline uint64_t vm_u64(struct memory *memory, uint64_t address) {
  uint64_t value;
  vm_read(memory, address, &value, sizeof value);
  return value;
}

static inline uint32_t vm_u32(struct memory *memory, uint64_t address) {
  uint32_t value;
  vm_read(memory, address, &value, sizeof value);
  return value;
}

struct vm_function {
  unsigned builtin;
  uint64_t address; /* of the prototype, for a Lua function */
  struct lj_prototype prototype;
};

/* `object` is the address of a function, or of a prototype. */
bool function_read(struct memory *memory, uint64_t object, struct vm_function *function);

static inline uint64_t function_bytecode(const struct vm_function *function) {
  return function->address + sizeof(struct lj_prototype);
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
  return frame->base <= stack + 2 * SLOT;
}

#endif
