/* The packed samples of a row of `batch`, as schema.sql describes them. */
#ifndef ANALYSIS_PROFILE_BATCH_H
#define ANALYSIS_PROFILE_BATCH_H

#include "analysis/profile/format.h"
#include "protocol/base/cursor.h"

struct packed_sample {
  uint64_t time, tally, weight;
};

/* `previous` starts with the batch's first time and a weight of 0, and is kept up to date. */
static inline void batch_pack(struct buffer *blob, struct packed_sample *previous,
                              struct packed_sample sample) {
  uint64_t change = sample.weight - previous->weight;
  format_add_number(blob, sample.time - previous->time);
  format_add_number(blob, sample.tally);
  format_add_number(blob, change << 1 ^ -(change >> 63));
  *previous = sample;
}

/* Turns `sample`, which starts as `previous` does, into the next one. False at the end. */
static inline bool batch_unpack(struct cursor *blob, struct packed_sample *sample) {
  sample->time += cursor_varint(blob);
  sample->tally = cursor_varint(blob);
  uint64_t change = cursor_varint(blob);
  sample->weight += change >> 1 ^ -(change & 1);
  return !blob->failed;
}

#endif
