/* Where a collector or an observer puts the stream of records of each process: straight into a
 * builder, or with a window into memory, from which store_copy gives the recent past to a builder.
 *
 * Memory is bounded however many processes come and go: one that ended before the window is
 * forgotten, and past a limit so are the earliest of those that ended inside it. Times are by
 * clock_now. Not thread-safe. */
#pragma once

#include "analysis/profile/builder.h"

struct recent_stream;

/* Start from {builder, window}. */
struct store {
  struct builder *builder;
  uint64_t window;                         /* in nanoseconds, or 0 */
  struct recent_stream *earliest, *latest; /* the closed streams, in the order of closing */
  size_t size;                             /* about how much memory those take */
  uint64_t crowded_out; /* when the last one to be forgotten for lack of room was closed, or 0 */
  uint64_t cost, earlier_cost; /* the owner's CPU time, as it last set it; and the part of that in
                                  earlier files */
};

/* `stream` is set only on success. */
vmscope_status store_open_stream(const struct store *store, void **stream);
vmscope_status store_add(const struct store *store, void *stream, const struct record *record);

/* The process has ended. The stream is no longer the caller's, whatever the outcome. */
vmscope_status store_close_stream(struct store *store, void *stream, uint64_t now);

/* These pass on the closed streams, or with a window one that is open, without the samples from
 * before the window. */
vmscope_status store_copy(const struct store *store, struct builder *builder, uint64_t now);
vmscope_status store_copy_stream(const struct store *store, const struct recent_stream *stream,
                                 struct builder *builder, uint64_t now);

/* Writes the present file's part of the cost into the profile. */
vmscope_status store_describe_cost(const struct store *store, struct builder *builder);

/* Frees the closed streams. */
void store_free(struct store *store);
