/* Finds the instruction of a load, a store or an arithmetic operation, among the operations between
 * two known offsets.
 *
 * PyPy emits operations in order, and each of these ends in one instruction of its kind, unless its
 * result is not used. Other code may have such instructions too, and bytes may look like one. So if
 * there are exactly as many of a kind as there are operations, each belongs to one; if there are
 * more, nothing is concluded. */
#pragma once

#include "protocol/base/map.h"
#include "vm-plugin/kit/instructions.h"

struct operation_code {
  enum known_kind kind;
  uint32_t start, end; /* of its instruction; 0 if that is not known */
};

/* The kind of instruction in which an operation surely ends. `line` is all of its text. Call this
 * for each operation from the last to the first, with `used` empty at first; then free that. */
enum known_kind pypy_operation_kind(struct text line, struct map *used);

/* The operations are all those of the code from `start` to the end of `code`. */
void pypy_operations_locate(struct operation_code *operations, size_t count, struct text code,
                            uint32_t start);
