#include "protocol/stream/records.h"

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

void record_add_text(struct buffer *buffer, struct text text) {
  uint32_t size = (uint32_t)text.size;
  buffer_add(buffer, &size, sizeof size);
  buffer_add(buffer, text.data, size);
}

void record_end(struct buffer *buffer, size_t begin) {
  buffer_extend(buffer, -(buffer->size - begin) & 7);
  if (buffer->failed) return;
  uint32_t size = (uint32_t)(buffer->size - begin);
  memcpy(buffer->data + begin, &size, sizeof size);
}
