/* Appends bytes to memory of a fixed size: a buffer for the signal handler, which cannot allocate.
 * A write that does not fit turns the writer `failed`, and it then ignores what follows. */
#pragma once

#include "protocol/base/cursor.h"

struct fixed_writer {
  char *start, *at, *end;
  bool failed;
};

static inline struct fixed_writer fixed_writer_over(char *bytes, size_t size) {
  return (struct fixed_writer){bytes, bytes, bytes + size, false};
}

static inline void fixed_write(struct fixed_writer *writer, const void *bytes, size_t size) {
  writer->failed |= size > (size_t)(writer->end - writer->at);
  if (writer->failed) return;
  memcpy(writer->at, bytes, size);
  writer->at += size;
}

static inline void fixed_write_string(struct fixed_writer *writer, const char *string) {
  fixed_write(writer, string, strlen(string));
}

static inline void fixed_write_decimal(struct fixed_writer *writer, uint64_t number) {
  char room[DECIMAL_MOST];
  struct text digits = text_of_decimal(room, number);
  fixed_write(writer, digits.data, digits.size);
}

/* In UTF-8. */
static inline void fixed_write_character(struct fixed_writer *writer, uint32_t character) {
  unsigned more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
  uint8_t bytes[4] = {(uint8_t)(marks[more] | character >> 6 * more)};
  for (unsigned i = 1; i <= more; i++) bytes[i] = 0x80 | (character >> 6 * (more - i) & 0x3f);
  fixed_write(writer, bytes, 1 + more);
}

/* A 32-bit length and the bytes, as cursor_text reads them. */
static inline void fixed_write_text(struct fixed_writer *writer, struct text text) {
  fixed_write(writer, &(uint32_t){(uint32_t)text.size}, sizeof(uint32_t));
  fixed_write(writer, text.data, text.size);
}

static inline struct text fixed_written(const struct fixed_writer *writer) {
  return (struct text){writer->start, (size_t)(writer->at - writer->start)};
}
