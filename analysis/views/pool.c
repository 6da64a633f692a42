#include "analysis/views/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { STRING_BLOCK_SIZE = 64 << 10 };

static void *own(struct pool *pool, void *block) {
  if (block) buffer_add(&pool->blocks, &block, sizeof block);
  if (block && !pool->blocks.failed) return block;
  free(block);
  pool->failed = true;
  return NULL;
}

void *pool_array(struct pool *pool, size_t count, size_t size) {
  return own(pool, calloc(count ? count : 1, size));
}

void *pool_adopt(struct pool *pool, struct buffer *buffer) {
  if (!buffer_reserve(buffer, 0)) buffer_free(buffer);
  void *contents = buffer->data;
  *buffer = (struct buffer){0};
  return own(pool, contents);
}

const char *pool_string(struct pool *pool, struct text text) {
  if (text.size >= pool->spare_size) {
    char *block = pool_array(pool, text.size + STRING_BLOCK_SIZE, 1);
    if (!block) return "";
    pool->spare = block;
    pool->spare_size = text.size + STRING_BLOCK_SIZE;
  }
  char *copy = memcpy(pool->spare, text.data, text.size);
  pool->spare += text.size + 1;
  pool->spare_size -= text.size + 1;
  return copy;
}

const char *pool_format(struct pool *pool, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text;
  int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (size < 0) {
    pool->failed = true;
    return "";
  }
  const char *copy = pool_string(pool, (struct text){text, (size_t)size});
  free(text);
  return copy;
}

void pool_free(struct pool *pool) {
  for (EACH_ITEM(void *, block, pool->blocks)) free(*block);
  buffer_free(&pool->blocks);
  *pool = (struct pool){0};
}
