/* The sink in this process's own memory. It has one ring, which is drained into any number of local
 * streams: one for the program's `start`, and one for each spy. Every stream gets all reports, but
 * only the samples, events and totals of the times when it was switched on.
 *
 * output_open_local begins a stream; then call local_switch and local_supply in any order, and
 * local_close last. Each function takes the locks that it needs, unless it says otherwise. None is
 * for the signal handler. A stream costs a copy of the living code, and 56 bytes for a sample. */
#pragma once

#include "vm-plugin/output/sink.h"

#include <sys/queue.h>

/* Start from {0}, which is switched off. It must not move while it is open. Under LOCK_HISTORY. */
struct local_stream {
  LIST_ENTRY(local_stream) link;
  bool is_open, is_on;
  struct history *history; /* NULL in a forked child, until output_open_deferred */
  uint64_t window;         /* the nanoseconds of the recent past that it keeps, or 0 for all */
  uint64_t switched_on, switched_off; /* the latest times of each */
  struct totals totals;
  bool is_being_read;    /* local_supply is reading the history, without the lock */
  struct buffer arrived; /* the records that have come meanwhile */
};

/* Catch the sampler up first, so that the totals until now go to those who were on until now. */
void local_switch(struct local_stream *stream, bool is_on);

/* A record_supplier of a stream, up to date. However long `visit` takes, the ring goes on being
 * drained. Under LOCK_CONTROL, which keeps the stream from being begun again or closed. */
vmscope_status local_supply(void *stream, record_visitor *visit, void *context);

/* Frees its samples. Does nothing if it is not open. */
void local_close(struct local_stream *stream);

/* ---- For output.c, under LOCK_OUTPUT ---- */

/* Gives the stream an empty history. False, with the stream as it was, if there is no memory. */
bool local_begin(struct local_stream *stream, uint64_t window);

/* A record_sender to one stream alone. */
void local_send(void *stream, const char *records, size_t size);

/* The open stream after this one, or with NULL the first. */
struct local_stream *local_next(struct local_stream *stream);

/* Empties the sink into the streams, unless another thread is at them. With `has_output_lock`
 * that includes the reports that wait for room in the ring; without, it needs no lock. */
void local_try_drain(bool has_output_lock);

/* In a forked child: lets go of the parent's ring and histories. The streams stay open. */
void local_after_fork(void);
