/* Thins out a history's records of code, functions, libraries and threads, so that its memory stays
 * flat while a program makes and drops code for ever. */
#ifndef PROTOCOL_STREAM_DESCRIPTIONS_H
#define PROTOCOL_STREAM_DESCRIPTIONS_H

#include "protocol/base/map.h"
#include "protocol/stream/records.h"

/* What the samples that are still kept refer to. */
struct needs {
  uint64_t from, to; /* their time span */
  uint64_t now;
  struct map keys;
  bool is_short_of_room;
  bool failed; /* out of memory, so the needs are not all known */
};

void needs_add_thread(struct needs *needs, uint32_t tid);
void needs_add_frame(struct needs *needs, const struct frame *frame);
void needs_free(struct needs *needs);

/* Removes from `records` what no kept or future sample can need. */
void descriptions_thin(struct buffer *records, struct needs *needs);

#endif
