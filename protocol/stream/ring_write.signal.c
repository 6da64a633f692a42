#include "protocol/stream/ring_entry.h"

bool ring_write(const struct ring *ring, const void *bytes, size_t size, bool is_piece,
                size_t spare) {
  uint64_t head;
  do {
    /* In this order, so that `tail` cannot have passed `head`. */
    uint64_t tail = atomic_load_explicit(&ring->positions->tail, memory_order_acquire);
    head = atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
    if (head - tail + ENTRY_WORD + size + spare > ring->capacity) return false;
  } while (!atomic_compare_exchange_weak_explicit(&ring->positions->head, &head,
                                                  head + ENTRY_WORD + size, memory_order_relaxed,
                                                  memory_order_relaxed));
  size_t first = entry_before_wrap(ring, head + ENTRY_WORD, size);
  memcpy(ring->data + entry_offset(ring, head + ENTRY_WORD), bytes, first);
  memcpy(ring->data, (const char *)bytes + first, size - first);
  atomic_store_explicit(entry_word(ring, head),
                        size | ENTRY_PUBLISHED | (is_piece ? ENTRY_PIECE : 0),
                        memory_order_release);
  return true;
}
