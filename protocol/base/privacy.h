/* A JIT folds the program's data into constants: a string's bytes and hash, a number that was read
 * from a file. Nothing tells these from its own constants, so where data must not show, a number
 * shows only if it is a literal of the source, or too small to be a printable character. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline bool number_is_too_small_to_hide(int64_t number) {
  return number > -' ' && number < ' ';
}
