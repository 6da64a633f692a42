/* Addresses are cut into cells, and each cell's history into eras. An era lists the placements that
 * begin in it and those that were still there when it began, so a look-up reads one short list. */
#include "analysis/profile/address_map.h"

#include "protocol/base/buffer.h"

#include <stdlib.h>

enum { ERA_LEAST_LIMIT = 32 };

struct era {
  uint64_t from;            /* it ends where the next begins; the first is from 0 */
  size_t limit;             /* the length at which to try splitting it */
  struct buffer placements; /* pointers */
};

struct cell {
  struct buffer eras; /* never empty */
};

static struct era *eras_of(const struct cell *cell) { return (struct era *)cell->eras.data; }
static size_t era_count(const struct cell *cell) { return cell->eras.size / sizeof(struct era); }

static struct placement **members_of(const struct era *era) {
  return (struct placement **)era->placements.data;
}

static size_t member_count(const struct era *era) {
  return era->placements.size / sizeof(struct placement *);
}

static bool add_member(struct era *era, struct placement *placement) {
  buffer_add(&era->placements, (const void *)&placement, sizeof(struct placement *));
  return !era->placements.failed;
}

static size_t era_at(const struct cell *cell, uint64_t time) {
  size_t low = 0;
  for (size_t high = era_count(cell); high - low > 1;) {
    size_t middle = low + (high - low) / 2;
    if (eras_of(cell)[middle].from <= time)
      low = middle;
    else
      high = middle;
  }
  return low;
}

static void free_cell(struct cell *cell) {
  if (!cell) return;
  for (size_t i = 0; i < era_count(cell); i++) buffer_free(&eras_of(cell)[i].placements);
  buffer_free(&cell->eras);
  free(cell);
}

static struct cell *need_cell(struct address_map *map, uint64_t number) {
  struct cell *cell = map_get_pointer(&map->cells, number);
  if (cell) return cell;
  cell = calloc(1, sizeof *cell);
  if (cell && buffer_extend(&cell->eras, sizeof(struct era)) &&
      map_put_pointer(&map->cells, number, cell))
    return cell;
  free_cell(cell);
  return NULL;
}

static int compare_times(const void *left, const void *right) {
  uint64_t a = (*(struct placement *const *)left)->from;
  uint64_t b = (*(struct placement *const *)right)->from;
  return (a > b) - (a < b);
}

/* Splits an era at the middle of its beginnings, if enough had ended by then to make that pay. */
static bool split(struct cell *cell, size_t index) {
  if (!buffer_reserve(&cell->eras, sizeof(struct era))) return false;
  struct era *era = &eras_of(cell)[index];
  struct placement **members = members_of(era);
  size_t count = member_count(era), carried = 0, kept = 0, ended = 0;
  qsort((void *)members, count, sizeof(struct placement *), compare_times);
  while (carried < count && members[carried]->from <= era->from) carried++;
  era->limit = 2 * count;
  if (carried == count) return true;
  struct era later = {.from = members[carried + (count - carried) / 2]->from};
  for (; members[kept]->from < later.from; kept++) ended += members[kept]->until <= later.from;
  if (ended < count / 8) return true;
  for (size_t i = 0; i < count; i++) {
    if ((i < kept && members[i]->until <= later.from) || add_member(&later, members[i])) continue;
    buffer_free(&later.placements);
    return false;
  }
  era->placements.size = kept * sizeof(struct placement *);
  era->limit = 2 * kept;
  later.limit = 2 * member_count(&later);
  memmove(era + 2, era + 1, (era_count(cell) - index - 1) * sizeof *era);
  era[1] = later;
  cell->eras.size += sizeof later;
  return true;
}

static void settle_overlaps(const struct cell *cell, struct placement *added,
                            placement_ended *ended, void *context) {
  size_t first = era_at(cell, added->from);
  for (size_t i = first;
       i == first || (i < era_count(cell) && eras_of(cell)[i].from < added->until); i++) {
    const struct era *era = &eras_of(cell)[i];
    for (size_t j = 0; j < member_count(era); j++) {
      struct placement *other = members_of(era)[j];
      if (other->start >= added->end || other->end <= added->start) continue;
      if (other->from > added->from) {
        if (other->from < added->until) added->until = other->from;
      } else if (other->until > added->from) {
        other->until = added->from;
        ended(context, other);
      }
    }
  }
}

static bool enter(struct cell *cell, struct placement *placement) {
  size_t first = era_at(cell, placement->from);
  for (size_t i = first;
       i == first || (i < era_count(cell) && eras_of(cell)[i].from < placement->until); i++)
    if (!add_member(&eras_of(cell)[i], placement)) return false;
  const struct era *era = &eras_of(cell)[first];
  size_t count = member_count(era);
  return count < ERA_LEAST_LIMIT || count < era->limit || split(cell, first);
}

bool address_map_add(struct address_map *map, struct placement *placement, placement_ended *ended,
                     void *context) {
  uint64_t first = placement->start >> map->cell_bits;
  uint64_t last = (placement->end - 1) >> map->cell_bits;
  for (uint64_t number = first; number <= last; number++) {
    const struct cell *cell = need_cell(map, number);
    if (!cell) return false;
    settle_overlaps(cell, placement, ended, context);
  }
  for (uint64_t number = first; number <= last; number++)
    if (!enter(map_get_pointer(&map->cells, number), placement)) return false;
  return true;
}

struct placement *address_map_find(const struct address_map *map, uint64_t address, uint64_t time) {
  const struct cell *cell = map_get_pointer(&map->cells, address >> map->cell_bits);
  if (!cell) return NULL;
  const struct era *era = &eras_of(cell)[era_at(cell, time)];
  for (size_t i = member_count(era); i-- > 0;) {
    struct placement *placement = members_of(era)[i];
    if (placement->start <= address && address < placement->end && placement->from <= time &&
        time < placement->until)
      return placement;
  }
  return NULL;
}

/* Returns whether anything is left. */
static bool forget_in_cell(struct cell *cell, uint64_t time) {
  struct era *eras = eras_of(cell);
  size_t eras_kept = 0;
  for (size_t i = 0; i < era_count(cell); i++) {
    struct placement **members = members_of(&eras[i]);
    size_t kept = 0;
    for (size_t j = 0; j < member_count(&eras[i]); j++)
      if (members[j]->until > time) members[kept++] = members[j];
    eras[i].placements.size = kept * sizeof(struct placement *);
    eras[i].limit = 2 * kept;
    bool over = i + 1 < era_count(cell) && eras[i + 1].from <= time;
    if (over || kept == 0)
      buffer_free(&eras[i].placements);
    else
      eras[eras_kept++] = eras[i];
  }
  cell->eras.size = eras_kept * sizeof *eras;
  eras[0].from = 0;
  return eras_kept > 0;
}

void address_map_forget(struct address_map *map, uint64_t time) {
  for (size_t i = 0; i < map->cells.capacity;) {
    struct map_entry entry = map->cells.entries[i];
    struct cell *cell = entry.value ? map_get_pointer(&map->cells, entry.key) : NULL;
    if (!cell || forget_in_cell(cell, time)) {
      i++;
      continue;
    }
    free_cell(cell);
    map_remove(&map->cells, entry.key); /* which may move another entry here */
  }
}

void address_map_free(struct address_map *map) {
  for (size_t i = 0; i < map->cells.capacity; i++)
    if (map->cells.entries[i].value)
      free_cell(map_get_pointer(&map->cells, map->cells.entries[i].key));
  map_free(&map->cells);
}
