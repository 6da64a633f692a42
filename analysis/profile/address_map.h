/* What lay at an address at a given time. Start from {.cell_bits = N}. Not thread-safe.
 *
 * A placement lasts from its time until it is ended, or until a later one overlaps any part of it.
 * One that `overlays`, and leaves some of the earlier uncovered, only takes what it covers.
 * The order in which placements are added does not matter, except that of two with the same time
 * the one added later wins. The cost of a call does not grow with how often an address was reused.
 */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/map.h"

#define FOREVER UINT64_MAX

/* Its owner embeds it. The owner may lower `until` at any time, but must change nothing else. */
struct placement {
  uint64_t start, end;  /* not empty */
  uint64_t from, until; /* `from` is less than FOREVER */
  bool overlays;
  struct buffer holes; /* what such placements took from it; for the owner to free */
};

struct address_map {
  unsigned cell_bits; /* a placement costs memory for each cell of 2^cell_bits bytes it touches */
  struct map cells;
};

/* Told of an earlier placement whose `until` was lowered. */
typedef void placement_ended(void *context, struct placement *placement);

/* May lower the new placement's `until` too. Returns false when out of memory; the placement must
 * then still stay where it is for as long as the map is used. */
bool address_map_add(struct address_map *map, struct placement *placement, placement_ended *ended,
                     void *context);

struct placement *address_map_find(const struct address_map *map, uint64_t address, uint64_t time);

/* The placement at an address at `time`, or else the first to come there afterwards. */
struct placement *address_map_find_next(const struct address_map *map, uint64_t address,
                                        uint64_t time);

/* Lets go of every placement whose `until` is at most `time`: its owner may then free it. */
void address_map_forget(struct address_map *map, uint64_t time);
void address_map_free(struct address_map *map);
