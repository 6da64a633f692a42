/* The instructions with which SBCL's compiler calls and returns on x86-64. Safe in a signal
 * handler.
 *
 *   caller:  mov [NEW], rbp;  mov rbp, NEW;  perhaps a load of rax;  call
 *   callee:  pop [rbp+8];  ...  mov rsp, rbp;  pop rbp;  ret
 *
 * So a frame has its caller's frame pointer and its return address where a C frame has them, except
 * for a few instructions at either end. Assembler routines are called without a new frame. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { WINDOW_REACH = 24 };

/* The bytes on either side of an address; zeros where there are none. */
struct window {
  uint8_t before[WINDOW_REACH], after[WINDOW_REACH];
};

/* The size of the call that ends at the address, or 0. */
unsigned call_size_before(const struct window *window);

/* Whether the frame pointer is already the callee's, `back` bytes before the address. */
bool call_has_new_frame(const struct window *window, unsigned back);

/* Where the return address is when a function is interrupted at the address. */
enum phase {
  PHASE_BODY,           /* in its frame */
  PHASE_ENTERING,       /* on top of the stack, and the frame pointer is its own */
  PHASE_RETURNING,      /* on top of the stack, and the frame pointer is its caller's */
  PHASE_RETURNING_MANY, /* below the address in rbx, and the frame pointer is its caller's */
};
enum phase call_phase(const struct window *window);

/* The size of the frames of a code object, given its first instructions; 0 if they do not say. */
uint32_t call_frame_size(const uint8_t *instructions, unsigned size);

/* For a return address in the wrapper of an alien callback: how many bytes lie between its saved
 * frame pointer and its own return address. Else -1. */
int64_t call_wrapper_size(const struct window *window);
