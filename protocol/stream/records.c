#include "protocol/stream/records.h"

#include "protocol/base/clock.h"

const char *category_name(unsigned category) {
  static const char *const names[CATEGORY_COUNT] = {
      NULL, "jit", "interpreter", "gc", "compiler", "runtime", "native", "system", "unknown"};
  return category < CATEGORY_COUNT ? names[category] : NULL;
}

size_t record_begin(struct buffer *buffer, const void *fixed, size_t size) {
  size_t begin = buffer->size;
  buffer_add(buffer, fixed, size);
  return begin;
}

void record_end(struct buffer *buffer, size_t begin) {
  buffer_extend(buffer, -(buffer->size - begin) & 7);
  if (buffer->failed) return;
  uint32_t size = (uint32_t)(buffer->size - begin);
  memcpy(buffer->data + begin, &size, sizeof size);
}

void record_add_function(struct buffer *buffer, struct record_function function, struct text name,
                         struct text file) {
  function.header = (struct record){.kind = RECORD_FUNCTION, .time = clock_now()};
  size_t begin = record_begin(buffer, &function, sizeof function);
  record_add_text(buffer, name);
  record_add_text(buffer, file);
  record_end(buffer, begin);
}

void record_add_source(struct buffer *buffer, uint64_t id, struct text text, const char *path) {
  struct record_source source = {{.kind = RECORD_SOURCE, .time = clock_now()}, id};
  size_t begin = record_begin(buffer, &source, sizeof source);
  record_add_text(buffer, text);
  record_add_text(buffer, text_of(path));
  record_end(buffer, begin);
}

void record_add_pair(struct buffer *buffer, enum record_kind kind, const char *key,
                     const char *value) {
  struct record header = {.kind = kind, .time = clock_now()};
  size_t begin = record_begin(buffer, &header, sizeof header);
  record_add_text(buffer, text_of(key));
  record_add_text(buffer, text_of(value));
  record_end(buffer, begin);
}
