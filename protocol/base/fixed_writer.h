/* Writes one record into memory of a fixed size, for the signal handler, which cannot allocate. */
#ifndef PROTOCOL_BASE_FIXED_WRITER_H
#define PROTOCOL_BASE_FIXED_WRITER_H

#include "protocol/stream/records.h"

struct fixed_writer {
  char *start, *at, *end;
  bool failed;
};

/* `bytes` is aligned for a record. */
static inline struct fixed_writer fixed_writer_over(char *bytes, size_t size) {
  return (struct fixed_writer){bytes, bytes, bytes + size, false};
}

static inline void fixed_write(struct fixed_writer *writer, const void *bytes, size_t size) {
  writer->failed |= size > (size_t)(writer->end - writer->at);
  if (writer->failed) return;
  memcpy(writer->at, bytes, size);
  writer->at += size;
}

static inline void fixed_write_text(struct fixed_writer *writer, struct text text) {
  fixed_write(writer, &(uint32_t){(uint32_t)text.size}, sizeof(uint32_t));
  fixed_write(writer, text.data, text.size);
}

/* Pads the record and sets its size. Returns NULL if it did not fit. */
static inline const struct record *fixed_writer_finish(struct fixed_writer *writer) {
  fixed_write(writer, &(uint64_t){0}, -(size_t)(writer->at - writer->start) & 7);
  struct record *record = (struct record *)writer->start;
  record->size = (uint32_t)(writer->at - writer->start);
  return writer->failed ? NULL : record;
}

#endif
