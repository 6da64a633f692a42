/* Open addressing with linear probing, at most three quarters full. */
#include "protocol/base/map.h"

#include "protocol/base/hash.h"

#include <stdlib.h>

static size_t home(const struct map *map, uint64_t key) {
  return hash_word(hash_word(0, key), 0) & (map->capacity - 1);
}

static struct map_entry *find(const struct map *map, uint64_t key) {
  size_t at = home(map, key);
  while (map->entries[at].value && map->entries[at].key != key) at = (at + 1) & (map->capacity - 1);
  return &map->entries[at];
}

static bool grow(struct map *map) {
  struct map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
  larger.entries = calloc(larger.capacity, sizeof *larger.entries);
  if (!larger.entries) return false;
  for (size_t i = 0; i < map->capacity; i++)
    if (map->entries[i].value) *find(&larger, map->entries[i].key) = map->entries[i];
  free(map->entries);
  *map = larger;
  return true;
}

uint64_t map_get(const struct map *map, uint64_t key) {
  return map->count ? find(map, key)->value : 0;
}

bool map_put(struct map *map, uint64_t key, uint64_t value) {
  if (map->count >= map->capacity / 4 * 3 && !map_get(map, key) && !grow(map)) return false;
  struct map_entry *entry = find(map, key);
  map->count += entry->value == 0;
  *entry = (struct map_entry){key, value};
  return true;
}

void map_remove(struct map *map, uint64_t key) {
  if (!map_get(map, key)) return;
  size_t mask = map->capacity - 1;
  size_t hole = (size_t)(find(map, key) - map->entries);
  /* Pull back each follower whose probe would otherwise stop at the hole. */
  for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
    if (((at - home(map, map->entries[at].key)) & mask) < ((at - hole) & mask)) continue;
    map->entries[hole] = map->entries[at];
    hole = at;
  }
  map->entries[hole].value = 0;
  map->count--;
}

void map_free(struct map *map) {
  free(map->entries);
  *map = (struct map){0};
}
