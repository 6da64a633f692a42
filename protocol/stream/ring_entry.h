/* Private to the ring's two sides: each entry starts with a word that holds its size and flags. */
#pragma once

#include "protocol/stream/ring.h"

enum { ENTRY_PUBLISHED = 1, ENTRY_PIECE = 2, ENTRY_FLAGS = 7, ENTRY_WORD = sizeof(uint64_t) };

static inline size_t entry_offset(const struct ring *ring, uint64_t position) {
  return position & (ring->capacity - ENTRY_WORD);
}

static inline _Atomic uint64_t *entry_word(const struct ring *ring, uint64_t position) {
  return (_Atomic uint64_t *)(ring->data + entry_offset(ring, position));
}

/* How many of `size` bytes at `position` lie before the ring wraps round. */
static inline size_t entry_before_wrap(const struct ring *ring, uint64_t position, size_t size) {
  size_t room = ring->capacity - entry_offset(ring, position);
  return size < room ? size : room;
}
