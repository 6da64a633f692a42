#include "protocol/base/clock.h"
#include "protocol/base/map.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/query.h"
#include "tests/unit/unit.h"

#include <sys/prctl.h>
#include <unistd.h>

static void the_map_agrees_with_an_array(void **unused) {
  (void)unused;
  enum { KEYS = 500 };
  uint64_t model[KEYS] = {0}, seed = 1;
  struct map map = {0};
  for (int step = 0; step < 100000; step++) {
    uint64_t key = random_below(&seed, KEYS);
    model[key] = random_below(&seed, 3);
    if (model[key])
      assert_true(map_put(&map, key << 20, model[key]));
    else
      map_remove(&map, key << 20);
    key = random_below(&seed, KEYS);
    assert_int_equal(map_get(&map, key << 20), model[key]);
  }
  size_t count = 0;
  for (size_t key = 0; key < KEYS; key++) count += model[key] != 0;
  assert_int_equal(map.count, count);
  map_free(&map);
}

static void any_text_survives_a_query(void **unused) {
  (void)unused;
  uint64_t seed = 2;
  for (int round = 0; round < 2000; round++) {
    char value[12] = "";
    for (size_t i = random_below(&seed, sizeof value); i-- > 0;)
      value[i] = (char)(round % 2 ? 1 + random_below(&seed, 255)
                                  : (uint64_t) "%&=?41"[random_below(&seed, 6)]);
    struct buffer text = {0};
    query_append(&text, "first", value);
    query_append(&text, "second", "2");
    struct query query;
    assert_int_equal(query_parse(&query, buffer_string(&text)), VMSCOPE_OK);
    assert_int_equal(query.count, 2);
    assert_string_equal(query_get(&query, "first"), value);
    query_free(&query);
    buffer_free(&text);
  }
}

static void a_process_name_cannot_confuse_its_stat_file(void **unused) {
  (void)unused;
  struct process_stat plain, odd;
  assert_true(process_stat_read(getpid(), &plain));
  prctl(PR_SET_NAME, "a) Z 7\n(b) 9 ");
  assert_true(process_stat_read(0, &odd));
  assert_int_equal(odd.state, 'R');
  assert_int_equal(odd.parent, getppid());
  assert_int_equal(odd.started_after, plain.started_after);
  assert_true(odd.started_after < odd.started_before);
  assert_in_range(clock_read(CLOCK_BOOTTIME) - odd.started_after, 0, 600 * SECOND);

  assert_true(process_stat_parse("1 (cut) S 12", &odd));
  assert_int_equal(odd.state, 'S');
  assert_int_equal(odd.parent, 0); /* the number may have lost digits */
  assert_false(process_stat_parse("1 (cut", &odd));
  assert_false(process_stat_read(-1, &odd));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_map_agrees_with_an_array),
                                     cmocka_unit_test(any_text_survives_a_query),
                                     cmocka_unit_test(a_process_name_cannot_confuse_its_stat_file)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
