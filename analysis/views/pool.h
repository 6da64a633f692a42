/* Memory that is all freed at once: a model's, or what one call of a view needs. Start from {0}.
 * Running out of memory sets `failed`, so a caller may allocate several things and check once. */
#pragma once

#include "protocol/base/containers.h"

struct pool {
  struct buffer blocks; /* pointers to free */
  char *spare;          /* room for strings in the latest block of them */
  size_t spare_size;
  bool failed; /* memory ran out at some point */
};

/* A zeroed array, or NULL. */
void *pool_array(struct pool *pool, size_t count, size_t size);
#define POOL_ARRAY(pool, type, count) ((type *)pool_array(pool, count, sizeof(type)))

/* Takes over a buffer's contents and leaves it empty. NULL if the buffer had failed. */
void *pool_adopt(struct pool *pool, struct buffer *buffer);

/* A copy that ends in NUL. These two give "" when out of memory. */
const char *pool_string(struct pool *pool, struct text text);
const char *pool_format(struct pool *pool, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* As map_put, but a failure is the pool's. The map is still the caller's to free. */
static inline void pool_put(struct pool *pool, struct map *map, uint64_t key, uint64_t value) {
  if (!map_put(map, key, value)) pool->failed = true;
}

/* The value of `key`, which becomes `value` if it had none. */
static inline uint32_t pool_intern(struct pool *pool, struct map *map, uint64_t key,
                                   uint32_t value) {
  uint32_t known = (uint32_t)map_get(map, key);
  if (!known) pool_put(pool, map, key, value);
  return known ? known : value;
}

void pool_free(struct pool *pool);
