/* Decoding machine code. All that the analysis knows about a processor is behind this header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What an ELF header calls this processor. */
extern const uint16_t INSTRUCTION_ELF_MACHINE;

enum { INSTRUCTION_SYSTEM_CALL_SIZE = 2 };

enum flow { FLOW_NEXT, FLOW_CALL, FLOW_BRANCH, FLOW_JUMP, FLOW_RETURN, FLOW_TRAP };

struct instruction {
  uint64_t address;
  uint64_t target; /* of a direct call, branch or jump; else 0 */
  uint64_t memory; /* the address of an operand that is relative to the instruction; else 0 */
  uint64_t table;  /* an address that it takes or indexes, as of a jump table; else 0 */
  uint8_t size;    /* at least 1 */
  bool valid;      /* false: one byte that starts no instruction */
  bool sets_up;    /* of the kind a prolog is made of: saves a register, makes a frame */
  bool tears_down; /* of the kind an epilog is made of */
  bool repeats;    /* an interrupt may stop it midway, and then saves its own address */
  bool is_padding; /* of the kind that fills the room between pieces of code */
  bool is_copy;    /* moves a value between registers and the stack, or sets one to a constant */
  bool is_system_call;
  bool is_computed_jump; /* to where a register or a table says */
  enum flow flow;
};

/* Decodes the instruction at the start of `size` bytes, at least one, that lay at `address`. */
struct instruction instruction_decode(const void *bytes, size_t size, uint64_t address);

/* Whether some call instruction ends with the last of these bytes. */
bool instruction_ends_call(const char *bytes, size_t size);

/* Whether the instructions at the start of two runs of `size` bytes differ only in what a VM
 * patches as its objects and code move: where a call or a jump leads, or a constant that may be an
 * address. */
bool instruction_is_relocated(const void *before, const void *after, size_t size);

/* What an instruction does to the stack pointer and the frame pointer. A call does nothing. */
struct stack_effect {
  enum { SP_KEPT, SP_FROM_FP, SP_LOST } sp;
  enum { FP_KEPT, FP_PUSHED, FP_POPPED, FP_FROM_SP, FP_LOST } fp;
  int32_t growth; /* what is then added to the stack pointer */
  bool halts;     /* as after a thread's outermost call */
};

/* As instruction_decode, but `size` may be 0. */
struct instruction instruction_decode_effect(const void *bytes, size_t size, uint64_t address,
                                             struct stack_effect *effect);

/* Writes the instruction in Intel syntax. `name`, unless NULL, stands for its target or memory.
 *
 * `hides_data` is for generated code that is to be shared: it writes ? for each operand that may be
 * the program's data. That is an immediate, or what LEA adds, unless it is very small or concerns
 * the stack pointer. */
void instruction_format(const void *bytes, size_t size, uint64_t address, const char *name,
                        bool hides_data, char *text, size_t text_size);

/* Overwrites each byte of such operands with the character ?. */
void instruction_erase_data(void *bytes, size_t size);
