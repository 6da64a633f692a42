/* The user registers that a perf event gives with a sample, on x86-64. */
#pragma once

#include "protocol/base/cursor.h"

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

/* Of a thread that is in the kernel: `syscall` leaves its return address in RCX, and a fault or an
 * interrupt does not. */
static inline bool sampled_in_system_call(const uint64_t value[SAMPLED_COUNT]) {
  return value[SAMPLED_RCX] == value[SAMPLED_PC];
}
