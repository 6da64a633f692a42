/* Small helpers for buffers that hold arrays, and for maps. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"

#include <stddef.h>

/* A buffer that holds an array of `type`. */
#define ITEMS(buffer, type) ((type *)(buffer).data)
#define ITEM_COUNT(buffer, type) ((buffer).size / sizeof(type))

/* Points `item` at each element in turn. Nothing may be added meanwhile.
 *
 *   for (EACH_ITEM(struct range, range, ranges)) use(range->start); */
#define EACH_ITEM(type, item, buffer)                                                              \
  __typeof__(type) *(item) = ITEMS(buffer, type);                                                  \
  (item) && (item) < ITEMS(buffer, type) + ITEM_COUNT(buffer, type);                               \
  (item)++

static inline uint64_t minimum(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t maximum(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t minus(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

/* -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Defines a comparison for qsort. A key is RISING(field), FALLING(field) or any comparison of `a`
 * and `b`, which point to the two elements. The first of up to six keys that differs decides.
 *
 *   DEFINE_ORDER(compare_rows, struct row, FALLING(weight), strcmp(a->name, b->name)); */
#define DEFINE_ORDER(name, type, ...) DEFINE_ORDER_(name, type, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define DEFINE_ORDER_(name, type, k1, k2, k3, k4, k5, k6, surplus, ...)                            \
  static int name(const void *left, const void *right) {                                           \
    __typeof__(type) const *a = left, *b = right;                                                  \
    return (k1) ?: (k2) ?: (k3) ?: (k4) ?: (k5) ?: (k6);                                           \
  }                                                                                                \
  _Static_assert(!(surplus), "too many keys")
#define RISING(field) COMPARE(a->field, b->field)
#define FALLING(field) COMPARE(b->field, a->field)

static inline void buffer_add_decimal(struct buffer *text, uint64_t number) {
  char room[DECIMAL_MOST];
  struct text digits = text_of_decimal(room, number);
  buffer_add(text, digits.data, digits.size);
}

/* NULL counts as "". */
static inline uint64_t hash_string(uint64_t hash, const char *string) {
  return hash_bytes(hash, string, string ? strlen(string) : 0);
}

/* Visits the values of a map of pointers, in no order. Nothing may be added meanwhile.
 *
 *   for (struct map_walk walk = map_walk(&map); map_next(&walk);) use(walk.value); */
struct map_walk {
  struct map *map;
  size_t next;
  void *value;
};

static inline struct map_walk map_walk(struct map *map) { return (struct map_walk){map, 0, NULL}; }

static inline bool map_next(struct map_walk *walk) {
  for (walk->value = NULL; !walk->value && walk->next < walk->map->capacity; walk->next++)
    walk->value = (void *)(uintptr_t)walk->map->entries[walk->next].value;
  return walk->value;
}

/* Removes the entry being visited. The walk may then visit one of the others a second time. */
static inline void map_remove_visited(struct map_walk *walk) {
  map_remove(walk->map, walk->map->entries[--walk->next].key);
}

/* A binary search: the first `index` below `count` for which `condition` is false, or `count`. The
 * condition must be true for all earlier indexes and false for all later ones. */
#define PARTITION_POINT(index, count, condition)                                                   \
  ({                                                                                               \
    size_t low_ = 0;                                                                               \
    for (size_t high_ = (count); low_ < high_;) {                                                  \
      size_t index = low_ + (high_ - low_) / 2;                                                    \
      if (condition)                                                                               \
        low_ = (index) + 1;                                                                        \
      else                                                                                         \
        high_ = index;                                                                             \
    }                                                                                              \
    low_;                                                                                          \
  })
