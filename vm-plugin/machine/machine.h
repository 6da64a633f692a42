/* All that the recorder's core knows about a processor is behind this header. Safe in a signal
 * handler. */
#pragma once

#include "protocol/base/cursor.h"
#include "vm-plugin/machine/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* Registers go by their DWARF numbers. */
enum {
  REGISTER_RAX = 0,
  REGISTER_RDX = 1,
  REGISTER_RBX = 3,
  REGISTER_FP = 6,
  REGISTER_SP = 7,
  REGISTER_R14 = 14,
  REGISTER_R15 = 15,
  REGISTER_PC = 16,
  REGISTER_COUNT = 17,
  PRESERVED_REGISTERS = 1 << 3 | 1 << 6 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 15,
  PRESERVED_COUNT = 6
};

/* A value that is not known is 0. */
struct registers {
  uint64_t value[REGISTER_COUNT];
};

void machine_registers(const mcontext_t *context, struct registers *registers);

/* The frame size in a PLT stub, where the unwind table has an expression of `pc` for it. */
static inline int32_t machine_stub_frame_size(uint64_t pc) { return (pc & 15) >= 11 ? 16 : 8; }

/* The top of the unused part of an interrupted thread's stack. */
uint64_t machine_free_stack(const mcontext_t *context);

/* Turns off the floating-point traps that a new thread may have inherited from the VM. */
void machine_reset_floats(void);

/* Turns off the processor's check of alignment, which a signal handler inherits from the code that
 * it interrupts. HotSpot has it on for a moment as it starts. The handler's return restores it. */
void machine_allow_unaligned(void);

/* Calls `function` on the stack that ends at `top`. */
void machine_call_on_stack(void (*function)(void *), void *argument, void *top);

/* A system call that an interrupted thread has just come back from. */
struct system_call {
  long number; /* -1 if the code before it does not show which */
  long result;
  long arguments[6];
};

bool machine_find_system_call(const mcontext_t *context, struct system_call *call);

/* For a call that was found: whether it is the one of glibc's __syscall_cancel_arch. */
bool machine_is_in_cancellable_call(const mcontext_t *context);

/* The number of a system call that is stored there, or -1. */
long machine_call_number_at(uint64_t address);

void machine_set_result(mcontext_t *context, long result);

/* Steps back, so that the thread makes the call again when the handler returns. */
void machine_repeat_system_call(mcontext_t *context, long number);

/* Whether another handler has returned to this very place: its signal frame is then still below the
 * stack pointer. Our own frame would be there too, so call it only from a signal stack. */
bool machine_handler_returned_here(const mcontext_t *context);

/* ---- What the instructions of generated code show about its frames ---- */

/* What a frame pointer points to. */
struct frame_link {
  uint64_t caller, return_address;
};

/* An address in a frame: `offset` from the value of REGISTER_SP or REGISTER_FP. */
struct frame_place {
  int32_t offset;
  uint8_t base; /* 0 if there is none */
};

struct frame_layout {
  struct frame_place return_address;
  struct saved_place {
    uint8_t name;
    struct frame_place place; /* none if the register still has the caller's value */
  } saved[PRESERVED_COUNT];
};

/* Reads the code from `pc` on to a return, which shows the frame's layout at `pc`. It takes calls
 * to return and to leave the stack as it was, so check what lies at the return address. It fails
 * for code that does not return soon, or only through computed jumps. */
bool machine_follow_to_return(struct memory *memory, uint64_t pc, bool is_after_call,
                              struct frame_layout *layout);

/* Whether `pc` is at a jump through a pointer nearby, as in a PLT. */
bool machine_is_at_far_jump(struct memory *memory, uint64_t pc);

/* Whether code sets up a frame pointer near its start. */
bool machine_makes_frame(struct text code);

/* How much stack the compiled function between two addresses reserves below the registers that it
 * pushes. False if it sets up no frame pointer, or if the size may vary, as with alloca. */
bool machine_locals_size(struct memory *memory, uint64_t start, uint64_t end, uint64_t *size);

bool machine_is_return_address(struct memory *memory, uint64_t address);

/* Where an interrupted function has its return address, if it has no frame at this moment: before
 * its prolog, after its epilog, or at all. Else 0. `is_often_frameless` lowers the proof needed. */
uint64_t machine_frameless_return(struct memory *memory, uint64_t pc, uint64_t sp,
                                  bool is_often_frameless);
