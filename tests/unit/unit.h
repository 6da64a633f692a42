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

/* Overwrites one to six of the bytes. */
static inline void damage_bytes(uint64_t *seed, void *bytes, size_t size) {
  for (uint64_t hits = 1 + random_below(seed, 6); hits > 0; hits--)
    ((uint8_t *)bytes)[random_below(seed, size)] = (uint8_t)random_below(seed, 256);
}
