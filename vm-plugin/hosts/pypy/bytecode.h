/* Reads a code object's bytecode and its table of lines. Safe in the signal handler, on any bytes.
 *
 * No release is named here. hooks.py takes the opcodes from the VM's own module, and the probe
 * accepts a format of the table only if it gives the line that the VM gives. */
#pragma once

#include "protocol/base/cursor.h"

/* ---- Instructions ---- */

enum { OPCODE_COUNT = 256, INSTRUCTION_SIZE = 2 };

/* hooks.py has the same values. */
enum opcode_trait {
  OPCODE_JUMPS_TO = 1,  /* it may go on at the position in its argument */
  OPCODE_JUMPS_BY = 2,  /* or that far after itself */
  OPCODE_LEAVES = 4,    /* it never goes on with the next instruction */
  OPCODE_EXTENDS = 8,   /* its argument is the upper part of the next one's */
  OPCODE_YIELDS = 16,   /* it suspends the frame */
  OPCODE_DELEGATES = 32 /* in `yield from` or `await` */
};

struct instruction_set {
  uint8_t traits[OPCODE_COUNT];
  uint32_t jump_unit; /* in bytes; 0 if the set is not known, and then no opcode has a trait */
};

struct bytecode_instruction {
  uint32_t position, end, argument;
  uint32_t target; /* if it jumps */
  uint8_t traits;
};

/* Moves on to the next instruction, or returns false. Start from zeros. */
static inline bool bytecode_next(const struct instruction_set *set, struct text bytecode,
                                 struct bytecode_instruction *at) {
  if (at->end + INSTRUCTION_SIZE > bytecode.size) return false;
  const uint8_t *bytes = (const uint8_t *)bytecode.data + at->end;
  at->argument = (at->traits & OPCODE_EXTENDS ? at->argument << 8 : 0) | bytes[1];
  at->traits = set->traits[bytes[0]];
  at->position = at->end;
  at->end += INSTRUCTION_SIZE;
  at->target = at->argument * set->jump_unit + (at->traits & OPCODE_JUMPS_BY ? at->end : 0);
  return true;
}

/* ---- Lines ---- */

enum line_format {
  /* co_lnotab, up to Python 3.9. Pairs of bytes: after so many more bytes of bytecode, the line
   * changes by so much. */
  LINES_BY_STEPS,
  /* co_linetable, as in pypy/interpreter/location.py; it is not CPython's. Each instruction has a
   * LEB128 number: 0 for no line, or else its line, counting the function's first as 1. A line is
   * followed by a zero, or by three bytes about columns. */
  LINES_BY_INSTRUCTION,
  LINE_FORMAT_COUNT
};

/* The bytecode from the end of the previous run up to `end` has that line. It may be empty. */
struct line_run {
  uint32_t end, line;
};

/* Takes a table a byte at a time, so that the handler needs no room for it. */
struct line_reader {
  enum line_format format;
  uint32_t first_line;
  struct line_run run;
  enum { AT_START, AT_STEP, AT_COLUMN, AT_END_COLUMN, AT_END_LINE } next;
  uint32_t number, shift;
};

static inline struct line_reader line_reader_begin(enum line_format format, uint32_t first_line) {
  return (struct line_reader){format, first_line, .run = {0, first_line}};
}

/* Returns true if the byte completes `reader->run`. An instruction that the compiler has added,
 * such as the jump that closes a loop, has the line of the one before it, in both formats. */
static inline bool line_reader_take(struct line_reader *reader, uint8_t byte) {
  switch (reader->next) {
  case AT_START: break;
  case AT_STEP:
    reader->run.line += (uint32_t)(int8_t)byte;
    reader->next = AT_START;
    return false;
  case AT_COLUMN: reader->next = byte ? AT_END_COLUMN : AT_START; return false;
  case AT_END_COLUMN: reader->next = AT_END_LINE; return false;
  case AT_END_LINE: reader->next = AT_START; return false;
  }
  if (reader->format == LINES_BY_STEPS) {
    reader->run.end += byte;
    reader->next = AT_STEP;
    return true;
  }
  if (reader->shift < 32) reader->number |= (uint32_t)(byte & 0x7f) << reader->shift;
  reader->shift += 7;
  if (byte & 0x80) return false;
  if (reader->number) {
    reader->run.line = reader->first_line + reader->number - 1;
    reader->next = AT_COLUMN;
  }
  reader->run.end += INSTRUCTION_SIZE;
  reader->number = reader->shift = 0;
  return true;
}

/* The run that follows the table's last. Its line is 0 if the format gives it none. */
static inline struct line_run line_reader_rest(const struct line_reader *reader) {
  return (struct line_run){UINT32_MAX, reader->format == LINES_BY_STEPS ? reader->run.line : 0};
}
