/* Recognises the few kinds of x86-64 instruction that tend to be slow, so that a host can give one
 * its own line where the VM says only which lines a run of instructions is from. The recorder has
 * no disassembler. */
#pragma once

#include "protocol/base/cursor.h"

enum known_kind {
  KNOWN_NOTHING,
  KNOWN_LOAD,
  KNOWN_STORE,
  KNOWN_MULTIPLY,
  KNOWN_FLOAT_ADD, /* this and the rest: of one single or double float */
  KNOWN_FLOAT_SUBTRACT,
  KNOWN_FLOAT_MULTIPLY,
  KNOWN_FLOAT_DIVIDE,
  KNOWN_FLOAT_ROOT,
  KNOWN_KIND_COUNT
};

/* As instructions number them. */
enum { BASE_NONE = -1, BASE_RSP = 4, BASE_RBP = 5, BASE_R11 = 11 };

struct known_instruction {
  enum known_kind kind;  /* if that is KNOWN_NOTHING, the rest is 0 */
  uint32_t operand, end; /* offsets in the code: after the opcode, and after the instruction */
  int base;              /* the register of its memory operand */
  bool has_index;
};

/* What the bytes at `offset` are, if an instruction starts there. */
struct known_instruction known_instruction_at(struct text code, uint32_t offset);

/* The size of a ModRM byte with what belongs to it. Safe in a signal handler. */
static inline unsigned operand_size(const uint8_t *at) {
  unsigned mode = at[0] >> 6, base = at[0] & 7, size = 1;
  if (mode != 3 && base == 4) base = at[size++] & 7;
  return size + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

/* Whether the bytes at `at` are those of a string literal. Safe in a signal handler. */
#define BEGINS(at, literal) (memcmp(at, literal, sizeof(literal) - 1) == 0)

/* A 32-bit displacement or constant, which need not be aligned. Safe in a signal handler. */
static inline int32_t operand_at(const uint8_t *at) {
  int32_t operand;
  memcpy(&operand, at, sizeof operand);
  return operand;
}
