/* A trace's machine instructions, reduced to what templates ask about. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/hash.h"

/* An operand is one bit, so that a set of them is a mask. Registers have the IR's numbers. */
enum { RAX, RCX, RDX, RSP = 4, RSI = 6, RDI, R8, R9, R14 = 14, XMM0 = 16 };
#define OPERAND(number) (UINT64_C(1) << (number))
#define OPERAND_REGISTERS (OPERAND(32) - 1 - OPERAND(RSP))
#define OPERAND_IMMEDIATE OPERAND(32)
#define OPERAND_STACK OPERAND(33)  /* memory at rsp */
#define OPERAND_GLOBAL OPERAND(34) /* memory at a fixed address */
#define OPERAND_HEAP OPERAND(35)   /* any other memory */
#define OPERAND_OTHER OPERAND(36)  /* also one that is absent */

/* What the register allocator might have made an instruction for. */
enum shape_role {
  ROLE_LITERAL = 1,  /* puts a number or an address into a register */
  ROLE_CONSTANT = 2, /* that, or loads from a fixed address */
  ROLE_RELOAD = 4,   /* that, or loads from the stack */
  ROLE_SPILL = 8,
  ROLE_RENAME = 16, /* copies a register that is not seen to be read again */
};

/* An instruction, together with those that only help it reach a distant address. */
struct shape {
  uint32_t offset;
  uint32_t name; /* of the mnemonic, or of its family: mov, movx, cvt, jcc, cmov */
  uint64_t operands[2];
  unsigned roles;
  uint32_t read, written; /* registers: no more than it reads, and no fewer than it writes */
};

static inline uint32_t shape_name(const char *name, size_t size) {
  return (uint32_t)hash_bytes(0, name, size);
}

/* Appends shapes that cover the code. A byte that is no instruction becomes one named "invalid". */
void shapes_decode(struct text code, bool is_narrow, struct buffer *shapes);
