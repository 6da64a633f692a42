/* Where the stream of records goes: through shared memory to `vmscope run` and to a client who has
 * attached, and to this process's own recordings. Each is a ring with its totals, which any number
 * of threads and handlers write without a lock.
 *
 * output.c sets `ring` and `totals` and then `is_open`; a writer reads them in the opposite order.
 * control.c sets `is_muted`, which a writer may see a moment late. */
#pragma once

#include "protocol/base/fixed_writer.h"
#include "protocol/stream/arena.h"

struct sink {
  _Atomic bool is_open;  /* `ring` and `totals` are set, and stay valid for the process's life */
  _Atomic bool is_muted; /* sampling is on for another sink's sake: this one gets only reports */
  struct ring ring;
  struct live_totals *totals;
  struct arena *arena; /* NULL for SINK_LOCAL */
  uint32_t pid;        /* this process's, as that arena's collector knows it */
  /* Under LOCK_OUTPUT: reports that wait for room in the ring, of which `sent` bytes have gone. */
  struct buffer backlog;
  size_t sent, unsent_of_record;
  bool is_ending;       /* so no room is kept for samples */
  uint64_t prepared_at; /* the ring's head at the last sink_prepare */
};

enum sink_kind { SINK_SHARED, SINK_ATTACHED, SINK_LOCAL, SINK_COUNT };
extern struct sink sinks[SINK_COUNT];

/* Goes up whenever a stream begins: what was announced before must be announced again. */
extern _Atomic uint32_t output_epoch;

#define FOR_OPEN_SINKS(sink)                                                                       \
  for (struct sink * (sink) = sinks; (sink) < sinks + SINK_COUNT; (sink)++)                        \
    if ((sink)->is_open)

#define FOR_SAMPLED_SINKS(sink) FOR_OPEN_SINKS(sink) if (!(sink)->is_muted)

/* These two are safe in the signal handler and never wait. A sample that finds no room is counted
 * as lost. Some room is held back for announcements: the small records, of libraries and functions,
 * that a sample needs. One that fails is tried again with the next sample. */
void sinks_write_sample(const struct record_sample *sample);
bool sinks_announce(const struct record *record);

/* As sinks_announce, for a record that samples can do without. It leaves them half of the room. */
bool sinks_offer(const struct record *record);

/* Pads the record that `writer` holds, and sets its size. Returns NULL if it did not fit. */
static inline const struct record *fixed_writer_finish(struct fixed_writer *writer) {
  fixed_write(writer, &(uint64_t){0}, -(size_t)(writer->at - writer->start) & 7);
  struct record *record = (struct record *)writer->start;
  record->size = (uint32_t)(writer->at - writer->start);
  return writer->failed ? NULL : record;
}

/* Brings in the pages that the next samples will fill, which is much dearer one fault at a time in
 * the handler. */
void sink_prepare(struct sink *sink);

/* Sends whole records, of any size, in order, to one stream. Under LOCK_OUTPUT. */
typedef void record_sender(void *stream, const char *records, size_t size);

/* The record_sender of a struct sink. What finds no room waits. */
void sink_send(void *sink, const char *records, size_t size);

/* Under LOCK_OUTPUT. Sends what waits, and returns whether that was all. */
bool sink_flush(struct sink *sink);
void sink_drop_backlog(struct sink *sink);

/* Once sampling has ended: sends what fits in all of the ring, and counts the rest as lost. */
void sink_lose_backlog(struct sink *sink);
