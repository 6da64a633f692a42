/* A fast 64-bit hash for tables and fingerprints. Safe in a signal handler. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  return (hash ^ (hash >> 29)) + 0x632be59bd9b4e019U;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  const unsigned char *at = bytes;
  uint64_t word;
  hash = hash_word(hash, size);
  for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
    memcpy(&word, at, sizeof word);
    hash = hash_word(hash, word);
  }
  for (word = 0; size > 0; size--) word = word << 8 | *at++;
  return hash_word(hash, word);
}

/* The next pseudo-random number from 0 up to `limit`. Any value will do as the first `state`. */
static inline uint64_t hash_random(uint64_t *state, uint64_t limit) {
  return hash_word(hash_word(0, ++*state), 0) % limit;
}
