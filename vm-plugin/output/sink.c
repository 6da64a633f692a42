#include "vm-plugin/output/sink.h"

#include <sys/mman.h>

enum { BACKLOG_LIMIT = RECORD_MAX_SIZE + (4 << 20) };

static size_t size_of(const char *record) {
  struct record header;
  memcpy(&header, record, sizeof header);
  return header.size;
}

/* Returns how many bytes found room. Reports leave half of the ring to the samples. */
static size_t write_records(struct sink *sink, const char *records, size_t size) {
  size_t done = 0, spare = sink->is_ending ? 0 : sink->ring.capacity / 2;
  while (done < size) {
    size_t left = sink->unsent_of_record ? sink->unsent_of_record : size_of(records + done);
    bool is_piece = sink->unsent_of_record || left > RING_MAX_PIECE;
    size_t part = left < RING_MAX_PIECE ? left : RING_MAX_PIECE;
    if (!ring_write(&sink->ring, records + done, part, is_piece, spare)) break;
    done += part;
    sink->unsent_of_record = left - part;
  }
  return done;
}

void sink_drop_backlog(struct sink *sink) {
  buffer_free(&sink->backlog);
  sink->sent = sink->unsent_of_record = 0;
}

void sink_lose_backlog(struct sink *sink) {
  sink->is_ending = true;
  sink_flush(sink);
  sink->is_ending = false;
  size_t at = sink->sent + sink->unsent_of_record;
  sink->totals->lost_records += sink->unsent_of_record > 0;
  for (; at < sink->backlog.size; at += size_of(sink->backlog.data + at))
    sink->totals->lost_records++;
  sink_drop_backlog(sink);
}

bool sink_flush(struct sink *sink) {
  struct buffer *backlog = &sink->backlog;
  if (!backlog->data) return true;
  sink->sent += write_records(sink, backlog->data + sink->sent, backlog->size - sink->sent);
  if (sink->sent == backlog->size) {
    sink_drop_backlog(sink);
    return true;
  }
  if (sink->sent > backlog->size / 2) {
    backlog->size -= sink->sent;
    memmove(backlog->data, backlog->data + sink->sent, backlog->size);
    sink->sent = 0;
  }
  return false;
}

static bool make_room(struct sink *sink, size_t size) {
  sink->backlog.failed = false;
  return sink->backlog.size - sink->sent + size <= BACKLOG_LIMIT &&
         buffer_reserve(&sink->backlog, size);
}

void sink_send(void *to, const char *records, size_t size) {
  struct sink *sink = to;
  bool is_clear = sink_flush(sink);
  for (const char *end = records + size; records < end; records += size) {
    size = size_of(records);
    /* A large record always goes by the backlog: once begun, it must be finished. */
    if (is_clear && size <= RING_MAX_PIECE && write_records(sink, records, size)) continue;
    if (size > RECORD_MAX_SIZE || !make_room(sink, size)) {
      sink->totals->lost_records++;
      continue;
    }
    buffer_add(&sink->backlog, records, size);
    is_clear = sink_flush(sink);
  }
}

void sink_prepare(struct sink *sink) {
  enum { PAGE = 4096, LEAST = 4 * PAGE };
  const struct ring *ring = &sink->ring;
  uint64_t head = ring->positions->head, before = sink->prepared_at;
  sink->prepared_at = head;
  if (head <= before || head >= ring->capacity) return;
  size_t start = head / PAGE * PAGE, size = LEAST + 2 * (head - before);
  if (size > ring->capacity - start) size = ring->capacity - start;
  madvise(ring->data + start, size, MADV_POPULATE_WRITE);
}
