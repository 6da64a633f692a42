#include "vm-plugin/hosts/pypy/bytecode.h"

#include "vm-plugin/hosts/pypy/resume.h"

enum { JUMP_IF_FALSE_OR_POP = 111, POP_JUMP_IF_TRUE = 115, EXTENDED_ARG = 144 };

static const struct bytecode_range everything = {0, INT32_MAX};

/* Finds the next jump back at or after loop->last + 2, and the head that it leads to. */
static bool next_loop(struct text bytecode, uint32_t *at, struct bytecode_range *loop) {
  for (uint32_t argument = 0; *at + 1 < bytecode.size;) {
    uint8_t operation = (uint8_t)bytecode.data[*at];
    argument = argument << 8 | (uint8_t)bytecode.data[*at + 1];
    *loop = (struct bytecode_range){argument, *at};
    *at += 2;
    if (operation >= JUMP_IF_FALSE_OR_POP && operation <= POP_JUMP_IF_TRUE && argument < *at)
      return true;
    if (operation != EXTENDED_ARG) argument = 0;
  }
  return false;
}

/* The last jump back to `head`; 0 if it heads no loop. */
static uint32_t end_of_loop(struct text bytecode, uint32_t head) {
  uint32_t end = 0;
  struct bytecode_range loop;
  for (uint32_t at = 0; next_loop(bytecode, &at, &loop);)
    if (loop.first == head) end = loop.last;
  return end;
}

static struct bytecode_range outermost_loop(struct text bytecode, uint32_t position) {
  struct bytecode_range found = {position, 0}, loop;
  for (uint32_t at = 0; next_loop(bytecode, &at, &loop);) {
    if (loop.last < position || loop.first > position) continue;
    if (loop.first < found.first) found.first = loop.first;
    found.last = loop.last;
  }
  return found.last ? found : everything;
}

struct bytecode_range bytecode_between(struct text bytecode, uint32_t from, uint32_t to,
                                       bool stays_in_loop) {
  if (from < to && to != NO_POSITION) return (struct bytecode_range){from, to};
  struct bytecode_range range = everything;
  if (stays_in_loop && from != to) range = outermost_loop(bytecode, from < to ? from : to);
  if (from != NO_POSITION) range.first = from;
  if (to == NO_POSITION) return range;
  /* The jump that closes a loop already counts as being at the loop's head. */
  uint32_t end = end_of_loop(bytecode, to);
  range.last = end ? end : to;
  return range.first <= range.last ? range : everything;
}
