/* Memory that is all freed at once: a model's, or what one view needs on its way. Start from {0}.
 */
#ifndef ANALYSIS_VIEWS_POOL_H
#define ANALYSIS_VIEWS_POOL_H

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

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

void pool_free(struct pool *pool);

#endif
