/* The address map against the plainest reading of its contract. */
#include "analysis/profile/address_map.h"

#include "tests/unit/scene.h"

enum { COUNT = 600, TIMES = 3000 };

static struct placement placements[COUNT];
static uint64_t removed[COUNT];

static void ignore(void *context, struct placement *placement) { (void)context, (void)placement; }

static const struct placement *model_find(size_t count, uint64_t address, uint64_t time) {
  for (size_t i = 0; i < count; i++) {
    const struct placement *own = &placements[i];
    bool there =
        own->start <= address && address < own->end && own->from <= time && time < removed[i];
    for (size_t j = 0; there && j < count; j++) {
      const struct placement *other = &placements[j];
      bool later = other->from > own->from || (other->from == own->from && j > i);
      bool spares = other->overlays && (other->start > own->start || other->end < own->end);
      bool takes = spares ? other->start <= address && address < other->end
                          : other->start < own->end && own->start < other->end;
      there = !(later && other->from <= time && takes);
    }
    if (there) return own;
  }
  return NULL;
}

static void compare(const struct address_map *map, size_t count, uint64_t *seed, uint64_t space,
                    uint64_t earliest) {
  for (int i = 0; i < 20; i++) {
    uint64_t address = next_random(seed, space), time = earliest + next_random(seed, TIMES);
    assert_ptr_equal(address_map_find(map, address, time), model_find(count, address, time));
  }
}

static void agrees_with_the_model_in_any_order(void **state) {
  (void)state;
  for (uint64_t round = 0; round < 36; round++) {
    uint64_t seed = round, space = 64 << round % 6, disorder = round % 4 ? 40 : TIMES;
    struct address_map map = {.cell_bits = round % 3 ? 8 : 4};
    for (size_t i = 0; i < COUNT; i++) {
      uint64_t start = next_random(&seed, space), end = start + 1 + next_random(&seed, 40);
      uint64_t from = next_random(&seed, disorder) + (disorder < TIMES ? i * TIMES / COUNT : 0);
      placements[i] = (struct placement){start, end, from, .until = removed[i] = FOREVER};
      placements[i].overlays = round % 2 && i % 5;
      assert_true(address_map_add(&map, &placements[i], ignore, NULL));
      size_t victim = next_random(&seed, i + 1);
      if (i % 3 == 0 && removed[victim] == FOREVER) {
        removed[victim] = placements[victim].from + next_random(&seed, 500);
        if (removed[victim] < placements[victim].until) placements[victim].until = removed[victim];
      }
      if (i % 10 == 0) compare(&map, i + 1, &seed, space, 0);
    }
    address_map_forget(&map, TIMES / 2);
    for (int i = 0; i < 20; i++) compare(&map, COUNT, &seed, space, TIMES / 2);
    address_map_forget(&map, FOREVER);
    assert_int_equal(map.cells.count, 0);
    address_map_free(&map);
    for (size_t i = 0; i < COUNT; i++) buffer_free(&placements[i].holes);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_the_model_in_any_order)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
