/* Addresses are cut into cells, and each cell's history into eras. An era lists the placements that
 * begin in it and those that were still there when it began, so a look-up reads one short list. */
#include "analysis/profile/address_map.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

enum { ERA_MIN_LIMIT = 32 };

struct era {
  uint64_t from;            /* it ends where the next begins; the first is from 0 */
  size_t limit;             /* the length at which to try splitting it */
  struct buffer placements; /* pointers */
};

struct hole {
  uint64_t start, end, from;
};

struct address_cell {
  struct buffer eras; /* never empty */
};

static struct era *eras_of(const struct address_cell *cell) {
  return (struct era *)cell->eras.data;
}
static size_t era_count(const struct address_cell *cell) {
  return cell->eras.size / sizeof(struct era);
}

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

static size_t era_at(const struct address_cell *cell, uint64_t time) {
  return PARTITION_POINT(i, era_count(cell) - 1, eras_of(cell)[i + 1].from <= time);
}

static void free_cell(struct address_cell *cell) {
  if (!cell) return;
  for (EACH_ITEM(struct era, era, cell->eras)) buffer_free(&era->placements);
  buffer_free(&cell->eras);
  free(cell);
}

static struct address_cell *get_cell(struct address_map *map, uint64_t number) {
  struct address_cell *cell = map_get_pointer(&map->cells, number);
  if (cell) return cell;
  cell = calloc(1, sizeof *cell);
  if (cell && buffer_extend(&cell->eras, sizeof(struct era)) &&
      map_put_pointer(&map->cells, number, cell))
    return cell;
  free_cell(cell);
  return NULL;
}

DEFINE_ORDER(compare_times, struct placement *, COMPARE((*a)->from, (*b)->from));

/* Splits an era at the median start time of its placements, if enough had ended by then. */
static bool split(struct address_cell *cell, size_t index) {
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

/* Returns false if `later` ends all of `earlier` instead. A pair may meet in several cells. */
static bool make_hole(struct placement *earlier, const struct placement *later) {
  if (!later->overlays || (later->start <= earlier->start && later->end >= earlier->end))
    return false;
  struct hole hole = {later->start, later->end, later->from};
  struct buffer *holes = &earlier->holes;
  if (!holes->size || memcmp(holes->data + holes->size - sizeof hole, &hole, sizeof hole) != 0)
    buffer_add(holes, &hole, sizeof hole);
  return !holes->failed;
}

static bool is_in_hole(const struct placement *placement, uint64_t address, uint64_t time) {
  for (EACH_ITEM(const struct hole, hole, placement->holes))
    if (hole->start <= address && address < hole->end && hole->from <= time) return true;
  return false;
}

/* Of two placements that overlap, the earlier ends when the later begins. */
static void end_overlapped(const struct address_cell *cell, struct placement *added,
                           placement_ended *ended, void *context) {
  size_t first = era_at(cell, added->from);
  for (size_t i = first;
       i == first || (i < era_count(cell) && eras_of(cell)[i].from < added->until); i++) {
    const struct era *era = &eras_of(cell)[i];
    for (size_t j = 0; j < member_count(era); j++) {
      struct placement *other = members_of(era)[j];
      if (other->start >= added->end || other->end <= added->start) continue;
      if (other->from > added->from) {
        if (other->from < added->until && !make_hole(added, other)) added->until = other->from;
      } else if (other->until > added->from && !make_hole(other, added)) {
        other->until = added->from;
        ended(context, other);
      }
    }
  }
}

static bool add_to_cell(struct address_cell *cell, struct placement *placement) {
  size_t first = era_at(cell, placement->from);
  for (size_t i = first;
       i == first || (i < era_count(cell) && eras_of(cell)[i].from < placement->until); i++)
    if (!add_member(&eras_of(cell)[i], placement)) return false;
  const struct era *era = &eras_of(cell)[first];
  size_t count = member_count(era);
  return count < ERA_MIN_LIMIT || count < era->limit || split(cell, first);
}

bool address_map_add(struct address_map *map, struct placement *placement, placement_ended *ended,
                     void *context) {
  uint64_t first = placement->start >> map->cell_bits;
  uint64_t last = (placement->end - 1) >> map->cell_bits;
  for (uint64_t number = first; number <= last; number++) {
    const struct address_cell *cell = get_cell(map, number);
    if (!cell) return false;
    end_overlapped(cell, placement, ended, context);
  }
  for (uint64_t number = first; number <= last; number++)
    if (!add_to_cell(map_get_pointer(&map->cells, number), placement)) return false;
  return true;
}

struct placement *address_map_find(const struct address_map *map, uint64_t address, uint64_t time) {
  const struct address_cell *cell = map_get_pointer(&map->cells, address >> map->cell_bits);
  if (!cell) return NULL;
  const struct era *era = &eras_of(cell)[era_at(cell, time)];
  for (size_t i = member_count(era); i-- > 0;) {
    struct placement *placement = members_of(era)[i];
    if (placement->start <= address && address < placement->end && placement->from <= time &&
        time < placement->until && !is_in_hole(placement, address, time))
      return placement;
  }
  return NULL;
}

struct placement *address_map_find_next(const struct address_map *map, uint64_t address,
                                        uint64_t time) {
  const struct address_cell *cell = map_get_pointer(&map->cells, address >> map->cell_bits);
  struct placement *next = address_map_find(map, address, time);
  if (next || !cell) return next;
  for (size_t i = era_at(cell, time); i < era_count(cell) && !next; i++)
    for (EACH_ITEM(struct placement *, member, eras_of(cell)[i].placements)) {
      uint64_t from = (*member)->from;
      if ((*member)->start <= address && address < (*member)->end && from > time &&
          from < (*member)->until && !is_in_hole(*member, address, from) &&
          (!next || from < next->from))
        next = *member;
    }
  return next;
}

/* Returns whether anything is left. */
static bool forget_in_cell(struct address_cell *cell, uint64_t time) {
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
  for (struct map_walk walk = map_walk(&map->cells); map_next(&walk);) {
    if (forget_in_cell(walk.value, time)) continue;
    free_cell(walk.value);
    map_remove_visited(&walk);
  }
}

void address_map_free(struct address_map *map) {
  for (struct map_walk walk = map_walk(&map->cells); map_next(&walk);) free_cell(walk.value);
  map_free(&map->cells);
}
