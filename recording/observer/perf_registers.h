/* The user registers that a perf event gives with a sample, on x86-64. */
#pragma once

#include "protocol/base/cursor.h"

#include <ucontext.h>

/* Registers go by their DWARF numbers. */
enum { SAMPLED_RCX = 2, SAMPLED_FP = 6, SAMPLED_SP = 7, SAMPLED_PC = 16, SAMPLED_COUNT = 17 };

enum { NO_INSTRUCTION = 0x06 }; /* a byte that begins none */

/* For sample_regs_user: all but the flags and the segments. */
#define SAMPLED_MASK UINT64_C(0xff01ff)

static inline void sampled_registers_read(struct cursor *cursor, uint64_t value[SAMPLED_COUNT]) {
  static const uint8_t order[SAMPLED_COUNT] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                               8, 9, 10, 11, 12, 13, 14, 15};
  for (size_t i = 0; i < SAMPLED_COUNT; i++) cursor_read(cursor, &value[order[i]], sizeof *value);
}

/* Its index in the `gregs` of a signal's context. */
static inline uint64_t sampled_place_in_context(size_t name) {
  static const uint8_t places[SAMPLED_COUNT] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                                1,  2,  3,  4,  5, 6, 7,  16};
  return places[name];
}

/* What a signal handler returns to: mov rax, SYS_rt_sigreturn; syscall. */
#define SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"

/* Of a thread that is in the kernel: `syscall` leaves its return address in RCX, and a fault or an
 * interrupt does not. */
static inline bool sampled_in_system_call(const uint64_t value[SAMPLED_COUNT]) {
  return value[SAMPLED_RCX] == value[SAMPLED_PC];
}
