/* Decodes the two sets of bytecodes that Cog runs: V3 with closures, and Sista. */
#pragma once

#include "protocol/base/buffer.h"

struct literal {
  uint64_t integer; /* the SmallInteger that it is, with its tag, or 0 */
  struct text text; /* what it would be as a selector or a variable's name */
};

struct bytecodes {
  struct text bytes; /* may end in a trailer that is no code */
  uint32_t first;    /* the number that a listing in the image gives the first of them */
  bool is_sista;
  const struct literal *literals;
  size_t literal_count;
};

/* When a method's map has a mark for a bytecode. */
enum marking {
  MARKED_NEVER,
  MARKED_ALWAYS,
  MARKED_IN_BLOCK,
  MARKED_IF_CHECKED /* in a VM that checks stores for read-only objects */
};

/* One with its extensions. Places count from the start of `bytes`. */
struct bytecode {
  const struct bytecode_form *form;
  uint32_t start, end;
  uint32_t next;   /* `end`, or the end of a block whose bytecodes follow */
  int64_t operand; /* of a jump: the place that it leads to */
  enum marking marking;
  bool is_jump, is_return, makes_block, stores_temporary, calls_primitive;
};

/* Returns false if there is no whole bytecode at `start`. */
bool bytecode_read(const struct bytecodes *all, uint32_t start, struct bytecode *bytecode);

/* Appends it much as the image lists it: `29 <E1> send: benchFib (literal 2)`. Of the constants,
 * only integers are shown, since the others may hold the program's data. */
void bytecode_print(const struct bytecodes *all, const struct bytecode *bytecode,
                    struct buffer *text);
