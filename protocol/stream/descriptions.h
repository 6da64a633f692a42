/* Thins out a history's records of code, functions, libraries and threads, so that its memory stays
 * flat while a program makes and drops code for ever. */
#pragma once

#include "protocol/base/map.h"
#include "protocol/stream/records.h"

/* What the samples that are still kept refer to. */
struct needs {
  uint64_t from, to; /* their time span */
  uint64_t now;
  size_t spare_room; /* for functions and sources that only a future sample could need */
  struct map keys;
  size_t function_count; /* of those in the samples' frames */
  bool is_short_of_room;
  bool failed; /* out of memory, so the needs are not all known */
  /* Set by descriptions_thin. */
  size_t dead_size;                        /* of the dead code that it kept */
  size_t snippet_size;                     /* of the snippets, which get `spare_room` too */
  const struct record *newest_crowded_out; /* where `spare_room` ran out, or NULL */
};

void needs_add_thread(struct needs *needs, uint32_t tid);
void needs_add_frame(struct needs *needs, const struct frame *frame);
void needs_free(struct needs *needs);

/* Removes from `records` what no kept or future sample can need. */
void descriptions_thin(struct buffer *records, struct needs *needs);

/* How many of the samples' functions `records` does not describe. */
size_t descriptions_count_missing(const struct buffer *records, struct needs *needs);
