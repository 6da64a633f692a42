#include "protocol/base/buffer.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool buffer_reserve(struct buffer *buffer, size_t size) {
  if (buffer->failed) return false;
  if (buffer->data && buffer->capacity - buffer->size >= size) return true;
  size_t capacity = buffer->capacity * 2;
  if (capacity < buffer->size + size) capacity = buffer->size + size;
  if (capacity < 64) capacity = 64;
  char *data = size < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
  if (!data) {
    buffer->failed = true;
    buffer->capacity = buffer->size; /* so that buffer_add's fast path refuses too */
    return false;
  }
  buffer->data = data;
  buffer->capacity = capacity;
  return true;
}

void *buffer_extend(struct buffer *buffer, size_t size) {
  if (!buffer_reserve(buffer, size)) return NULL;
  buffer->size += size;
  return memset(buffer->data + buffer->size - size, 0, size);
}

void buffer_format(struct buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (size < 0 || !buffer_reserve(buffer, (size_t)size + 1)) return;
  va_start(arguments, format);
  (void)vsnprintf(buffer->data + buffer->size, (size_t)size + 1, format, arguments);
  va_end(arguments);
  buffer->size += (size_t)size;
}

bool buffer_add_file(struct buffer *buffer, const char *path) {
  enum { READ_SIZE = 4096 };
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return false;
  ssize_t size = -1;
  while (buffer_reserve(buffer, READ_SIZE) &&
         (size = read(descriptor, buffer->data + buffer->size, READ_SIZE)) > 0)
    buffer->size += (size_t)size;
  close(descriptor);
  return size == 0;
}

const char *buffer_string(struct buffer *buffer) {
  if (!buffer_reserve(buffer, 1)) return "";
  buffer->data[buffer->size] = '\0';
  return buffer->data;
}

void buffer_reset(struct buffer *buffer) {
  buffer->size = 0;
  buffer->failed = false;
}

void buffer_free(struct buffer *buffer) {
  free(buffer->data);
  *buffer = (struct buffer){0};
}
