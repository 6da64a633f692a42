/* The recent past of a tree of processes, kept in memory and given to a builder at the end.
 *
 * Memory is bounded however many processes come and go: one that ended before the window is
 * forgotten, and past a limit so are the earliest of those that ended inside it. */
#ifndef RECORDING_COLLECTOR_STORE_H
#define RECORDING_COLLECTOR_STORE_H

#include "analysis/profile/builder.h"

struct recent_stream;

/* Start from {.window = ...}, in nanoseconds. */
struct recent {
  uint64_t window;
  struct recent_stream *earliest, *latest; /* the closed streams, in the order of closing */
  size_t size;                             /* about how much memory those take */
  uint64_t crowded_out; /* when the last one to be forgotten for lack of room was closed, or 0 */
};

/* Returns NULL when out of memory. */
struct recent_stream *recent_open_stream(const struct recent *recent);

/* A record_visitor, whose context is a stream. */
vmscope_status recent_add(void *stream, const struct record *record);

/* The process has ended, and the stream now belongs to `recent`. */
void recent_close_stream(struct recent *recent, struct recent_stream *stream, uint64_t now);

/* These pass on the closed streams, or one that is open, without the samples from before the
 * window. */
vmscope_status recent_copy(const struct recent *recent, struct builder *builder, uint64_t now);
vmscope_status recent_copy_stream(const struct recent *recent, const struct recent_stream *stream,
                                  struct builder *builder, uint64_t now);

/* Frees the closed streams. */
void recent_free(struct recent *recent);

#endif
