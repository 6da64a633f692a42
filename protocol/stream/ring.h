/* The circular buffer that records pass through: any number of writers, one reader, no lock.
 *
 * A writer never waits and may be a signal handler that interrupted another writer. It claims bytes
 * by moving `head`, fills them, and publishes them by storing their first word last. The reader
 * zeroes what it has read before it moves `tail`. A ring of zeros is empty, so one can lie in fresh
 * shared memory; the reader trusts nothing that it finds there.
 *
 * A record travels in pieces if it is larger than RING_MAX_PIECE. Only one writer at a time may be
 * sending such a record, but whole records of others may come between its pieces. */
#pragma once

#include "protocol/stream/records.h"

#include <stdatomic.h>

enum { RING_LEAST_CAPACITY = 64 << 10, RING_MAX_PIECE = 16 << 10 };

struct ring_positions {
  _Alignas(64) _Atomic uint64_t head; /* bytes ever claimed */
  _Alignas(64) _Atomic uint64_t tail; /* bytes ever released */
};

/* One side's handle. It stays out of shared memory, so that the other side cannot change it. */
struct ring {
  struct ring_positions *positions;
  char *data;
  size_t capacity; /* a power of two, at least RING_LEAST_CAPACITY */
};

/* Writes `size` bytes, a multiple of 8 up to RING_MAX_PIECE, unless that would leave fewer than
 * `spare` bytes free. They are one whole record, or with `is_piece` the next part of a large one.
 */
bool ring_write(const struct ring *ring, const void *bytes, size_t size, bool is_piece,
                size_t spare);

/* Start from {ring}, and free with ring_reader_free. */
struct ring_reader {
  struct ring ring;
  uint64_t tail;
  struct buffer whole, pieces; /* private copies of the record at hand and of a large one */
};

/* Passes on the records published so far, at most one ring's worth. Returns the visitor's first
 * failure, or VMSCOPE_BAD_FILE if the ring was overwritten, after which it stays unreadable. */
vmscope_status ring_read(struct ring_reader *reader, record_visitor *visit, void *context);

/* For a forked child, before anything in it writes. A writer in another thread of the parent may
 * have claimed bytes that it will never publish here. This drops those and all after them. */
void ring_drop_unfinished(const struct ring *ring);
void ring_reader_free(struct ring_reader *reader);
