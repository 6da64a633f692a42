/* A hash table from 64-bit keys to nonzero 64-bit values. Start from {0}. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
  uint64_t key, value; /* a value of 0 marks a free entry */
};

struct map {
  struct map_entry *entries; /* `capacity` of them, in no order */
  size_t count, capacity;
};

/* Returns 0 for a key that is not there. */
uint64_t map_get(const struct map *map, uint64_t key);

/* Adds or replaces. Returns false when out of memory. */
bool map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key) {
  return (void *)(uintptr_t)map_get(map, key);
}

static inline bool map_put_pointer(struct map *map, uint64_t key, const void *value) {
  return map_put(map, key, (uintptr_t)value);
}
