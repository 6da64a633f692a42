/* The one way to read outside bytes. A read past the end turns the cursor `failed` and gives zeros,
 * so a reader checks once, at the end. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Bytes that someone else owns. They do not end in NUL, and may contain it. */
struct text {
  const char *data;
  size_t size;
};

static inline struct text text_of(const char *string) {
  return (struct text){string ? string : "", string ? strlen(string) : 0};
}

static inline bool text_equals(struct text a, struct text b) {
  return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool text_has_prefix(struct text text, const char *prefix) {
  return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static inline bool is_char_in(char letter, const char *set) {
  return letter && strchr(set, letter);
}

/* At most its first `size` bytes. */
static inline struct text text_cut(struct text text, size_t size) {
  return (struct text){text.data, text.size < size ? text.size : size};
}

enum { DECIMAL_MOST = 20 };

/* Its digits, written into `room`. For a million numbers, printf is too slow. */
static inline struct text text_of_decimal(char room[static DECIMAL_MOST], uint64_t number) {
  size_t at = DECIMAL_MOST;
  do room[--at] = (char)('0' + number % 10);
  while (number /= 10);
  return (struct text){room + at, DECIMAL_MOST - at};
}

struct cursor {
  const char *at;
  size_t left;
  bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size) {
  return (struct cursor){bytes ? bytes : "", size, false}; /* an empty buffer has NULL */
}

/* The next `size` bytes, which need not be aligned; empty if there are fewer. */
static inline struct text cursor_take(struct cursor *cursor, size_t size) {
  if (size > cursor->left) {
    *cursor = (struct cursor){cursor->at, 0, true};
    return (struct text){"", 0};
  }
  cursor->at += size;
  cursor->left -= size;
  return (struct text){cursor->at - size, size};
}

static inline bool cursor_read(struct cursor *cursor, void *value, size_t size) {
  struct text bytes = cursor_take(cursor, size);
  if (bytes.size == size)
    memcpy(value, bytes.data, size);
  else
    memset(value, 0, size);
  return !cursor->failed;
}

static inline uint8_t cursor_u8(struct cursor *cursor) {
  struct text byte = cursor_take(cursor, 1);
  return byte.size ? (uint8_t)*byte.data : 0;
}

static inline uint32_t cursor_u32(struct cursor *cursor) {
  uint32_t value;
  cursor_read(cursor, &value, sizeof value);
  return value;
}

/* A 32-bit length and that many bytes. */
static inline struct text cursor_text(struct cursor *cursor) {
  return cursor_take(cursor, cursor_u32(cursor));
}

/* An unsigned LEB128 number. */
static inline uint64_t cursor_varint(struct cursor *cursor) {
  uint64_t value = 0;
  uint8_t byte = 0x80;
  for (unsigned shift = 0; shift < 64 && byte & 0x80; shift += 7) {
    cursor_read(cursor, &byte, 1);
    value |= (uint64_t)(byte & 0x7f) << shift;
  }
  return value;
}
