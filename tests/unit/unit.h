/* cmocka with what it needs before it, and seeded random numbers. */
#pragma once

#include "protocol/base/hash.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static inline uint64_t random_below(uint64_t *seed, uint64_t limit) {
  return hash_word(hash_word(0, ++*seed), 0) % limit;
}
