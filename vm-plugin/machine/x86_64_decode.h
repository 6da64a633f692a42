/* Takes an x86-64 instruction apart, as far as following the stack pointer needs. Safe in a signal
 * handler. The tests compare its sizes with the disassembler's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DECODE_REACH = 32 };

/* Registers are numbered as instructions number them. */
enum { DECODED_RSP = 4, DECODED_RBP = 5, DECODED_RIP = 16, DECODED_NONE = 17 };

struct decoded {
  uint8_t size;
  uint8_t map; /* 0 for the opcodes of one byte, 1 for those after 0f, and so on */
  uint8_t opcode;
  uint8_t rex;
  uint8_t reg;    /* the ModRM byte's register, or the rest of the opcode */
  uint8_t direct; /* its other operand, if that is a register */
  uint8_t base;   /* of its other operand, if that is in memory and has no index */
  int32_t displacement, immediate;
};

/* Reads at most DECODE_REACH bytes. Returns false for what is no instruction of a user's program,
 * and for one that always traps. */
bool decode_instruction(const uint8_t *code, struct decoded *decoded);
