/* Bytes that grow at the end: text, a record being written, an array. Start from {0}.
 *
 * When memory runs out the buffer turns `failed` and ignores what follows, so a writer checks once,
 * at the end. `data` moves as it grows. */
#pragma once

#include "protocol/base/cursor.h"

struct buffer {
  char *data;
  size_t size, capacity;
  bool failed;
};

/* Makes room for `size` more bytes. */
bool buffer_reserve(struct buffer *buffer, size_t size);

/* Appends `size` zeroed bytes and returns them, or NULL. */
void *buffer_extend(struct buffer *buffer, size_t size);

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
  bool has_room = buffer->data && buffer->capacity - buffer->size >= size;
  if (size == 0 || (!has_room && !buffer_reserve(buffer, size)) || !buffer->data) return;
  memcpy(buffer->data + buffer->size, bytes, size);
  buffer->size += size;
}

static inline void buffer_add_string(struct buffer *buffer, const char *text) {
  buffer_add(buffer, text, strlen(text));
}

/* Appends an unsigned LEB128 number, which cursor_varint reads. */
static inline void buffer_add_varint(struct buffer *buffer, uint64_t number) {
  unsigned char bytes[10];
  size_t size = 0;
  for (; number >= 0x80; number >>= 7) bytes[size++] = (unsigned char)(number | 0x80);
  bytes[size++] = (unsigned char)number;
  buffer_add(buffer, bytes, size);
}

/* The contents, until the buffer next changes. */
static inline struct text buffer_text(const struct buffer *buffer) {
  return (struct text){buffer->data ? buffer->data : "", buffer->size};
}

void buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Appends all of a file, whose size need not be known, as in /proc. Returns false if it cannot. */
bool buffer_add_file(struct buffer *buffer, const char *path);

/* The contents with a NUL after them, or "" if the buffer failed. */
const char *buffer_string(struct buffer *buffer);

/* Empties the buffer, keeping its memory, and forgets a failure. */
void buffer_reset(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
