#include "protocol/base/error.h"
#include "protocol/stream/ring_entry.h"

static vmscope_status overwritten(void) {
  return error_set(VMSCOPE_BAD_FILE, "the process overwrote its buffer of samples");
}

/* Moves the entry at the tail to the end of `copy`. */
static bool take(struct ring_reader *reader, size_t size, struct buffer *copy) {
  const struct ring *ring = &reader->ring;
  if (!buffer_reserve(copy, size)) return false;
  char *start = ring->data + entry_offset(ring, reader->tail + ENTRY_WORD);
  size_t first = entry_before_wrap(ring, reader->tail + ENTRY_WORD, size);
  buffer_add(copy, start, first);
  buffer_add(copy, ring->data, size - first);
  memset(start, 0, first);
  memset(ring->data, 0, size - first);
  atomic_store_explicit(entry_word(ring, reader->tail), 0, memory_order_relaxed);
  reader->tail += ENTRY_WORD + size;
  atomic_store_explicit(&ring->positions->tail, reader->tail, memory_order_release);
  return true;
}

vmscope_status ring_read(struct ring_reader *reader, record_visitor *visit, void *context) {
  for (uint64_t end = reader->tail + reader->ring.capacity; reader->tail < end;) {
    uint64_t word =
        atomic_load_explicit(entry_word(&reader->ring, reader->tail), memory_order_acquire);
    if (!word) break;
    size_t size = word & ~(uint64_t)ENTRY_FLAGS;
    if (!(word & ENTRY_PUBLISHED) || size == 0 || size > RING_MAX_PIECE) return overwritten();

    struct buffer *copy = word & ENTRY_PIECE ? &reader->pieces : &reader->whole;
    copy->failed = false; /* the entry is still there after a failure, so try again */
    if (!take(reader, size, copy)) return error_no_memory();
    const struct record *record = (const struct record *)copy->data;
    bool sound = copy->size >= sizeof *record && record->size <= RECORD_MAX_SIZE;
    if (sound && word & ENTRY_PIECE && copy->size < record->size) continue;
    sound = sound && copy->size == record->size;
    vmscope_status status = sound ? visit(context, record) : overwritten();
    buffer_reset(copy);
    if (status) return status;
  }
  return VMSCOPE_OK;
}

void ring_drop_unfinished(const struct ring *ring) {
  uint64_t at = ring->positions->tail, head = ring->positions->head;
  while (at < head && *entry_word(ring, at))
    at += ENTRY_WORD + (*entry_word(ring, at) & ~(uint64_t)ENTRY_FLAGS);
  if (at >= head) return;
  ring->positions->head = at;
  for (; at < head; at += ENTRY_WORD) *entry_word(ring, at) = 0;
}

void ring_reader_free(struct ring_reader *reader) {
  buffer_free(&reader->whole);
  buffer_free(&reader->pieces);
}
