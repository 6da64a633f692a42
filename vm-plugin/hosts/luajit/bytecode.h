/* LuaJIT's bytecode instructions. The recorder and analysis/ both read them. */
#pragma once

#include <stdint.h>

/* Opcodes up to JMP have had the same numbers in every 2.1 build. */
enum opcode {
  OP_ISNEP = 11, /* the last of the comparisons */
  OP_ISTC = 12,
  OP_IST = 14,
  OP_MOV = 18,
  OP_CAT = 38,
  OP_KSTR = 39,
  OP_KSHORT = 41,
  OP_UGET = 45,
  OP_USETV = 46,
  OP_FNEW = 51,
  OP_GGET = 54,
  OP_GSET = 55,
  OP_TGETV = 56,
  OP_TGETS = 57,
  OP_TGETB = 58,
  OP_TSETV = 60,
  OP_TSETS = 61,
  OP_CALLM = 65,
  OP_CALLMT = 67,
  OP_CALLT = 68,
  OP_ITERC = 69,
  OP_RETM = 73, /* the first of the returns, whose handlers end at that of FORI */
  OP_FORI = 77,
  OP_FORL = 79,
  OP_JMP = 88
};
static inline unsigned bytecode_op(uint32_t bytecode) { return bytecode & 0xff; }
static inline unsigned bytecode_a(uint32_t bytecode) { return bytecode >> 8 & 0xff; }
static inline unsigned bytecode_b(uint32_t bytecode) { return bytecode >> 24; }
static inline unsigned bytecode_c(uint32_t bytecode) { return bytecode >> 16 & 0xff; }
static inline unsigned bytecode_d(uint32_t bytecode) { return bytecode >> 16; }

/* What an operand is, by an opcode's entry in `bytecode_modes`. The last is C, or D if there is no
 * B; only that can be a constant. */
enum { OPERAND_NONE, OPERAND_DESTINATION, OPERAND_BASE, OPERAND_VARIABLE };
enum { OPERAND_SIGNED = 7, OPERAND_NUMBER = 9, OPERAND_STRING, OPERAND_JUMP = 13 };
enum { JUMP_BIAS = 0x8000 };
static inline unsigned mode_of_a(unsigned modes) { return modes & 7; }
static inline unsigned mode_of_b(unsigned modes) { return modes >> 3 & 15; }
static inline unsigned mode_of_last(unsigned modes) { return modes >> 7 & 15; }
static inline unsigned bytecode_last(unsigned modes, uint32_t bytecode) {
  return mode_of_b(modes) == OPERAND_NONE ? bytecode_d(bytecode) : bytecode_c(bytecode);
}
