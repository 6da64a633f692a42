/* Source maps, sound and damaged. */
#include "protocol/code_maps/source_map.h"

#include "tests/unit/scene.h"

static const char *parse(struct source_map *map, const char *json) {
  return source_map_parse(map, text_of(json), text_of("/app/dist/main.js.map"));
}

static void expect_place(const struct source_map *map, uint32_t line, uint32_t column,
                         const char *file, uint32_t original_line) {
  struct original_place place;
  assert_int_equal(source_map_find(map, line, column, &place), file != NULL);
  if (!file) return;
  assert_string_equal(place.file->name, file);
  assert_int_equal(place.line, original_line);
}

static void a_place_has_the_segment_before_it_on_its_line(void **unused) {
  (void)unused;
  struct source_map map = {0};
  assert_null(parse(&map, "{\"sections\": ["
                          "{\"offset\": {\"line\": 0, \"column\": 0}, \"map\": {\"sources\": "
                          "[\"../a%20b.ts\", null], \"mappings\": \"EAgBA,I,EAHA;;ACAA\"}},"
                          "{\"offset\": {\"line\": 2, \"column\": 50}, \"map\": {\"sources\": "
                          "[\"webpack://app/c.ts\"], \"mappings\": \"AACA;AACA\"}}]}"));
  expect_place(&map, 1, 2, NULL, 0);
  expect_place(&map, 1, 0, "/app/a b.ts", 17);
  expect_place(&map, 1, 6, "/app/a b.ts", 17);
  expect_place(&map, 1, 7, NULL, 0);
  expect_place(&map, 1, 99, "/app/a b.ts", 14);
  expect_place(&map, 2, 1, NULL, 0);
  expect_place(&map, 3, 50, NULL, 0);
  expect_place(&map, 3, 51, "webpack://app/c.ts", 2);
  expect_place(&map, 4, 1, "webpack://app/c.ts", 3);
  expect_place(&map, 0, 0, NULL, 0);
  source_map_free(&map);
}

static void a_damaged_map_is_refused(void **unused) {
  (void)unused;
#define WITH(mappings) "{\"sources\": [\"a\"], \"mappings\": \"" mappings "\"}"
  static const char *const maps[] = {"",
                                     "{",
                                     "[]",
                                     "{\"sources\": []}",
                                     "{\"sections\": [1]}",
                                     "{\"sections\": 1}",
                                     WITH("AA"),
                                     WITH("AAAAAA"),
                                     WITH("ACAA"),
                                     WITH("AADA"),
                                     WITH("AAAg"),
                                     WITH("////////A"),
                                     WITH("A!")};
  for (size_t i = 0; i < sizeof maps / sizeof *maps; i++) {
    struct source_map map = {0};
    assert_non_null(parse(&map, maps[i]));
    source_map_free(&map);
  }
}

static void a_data_url_is_unpacked(void **unused) {
  (void)unused;
  struct buffer text = {0};
  assert_true(source_map_unpack(&text, text_of("data:application/json;charset=utf-8;base64,e30=")));
  assert_true(source_map_unpack(&text, text_of("data:application/json,%5B]")));
  assert_string_equal(buffer_string(&text), "{}[]");
  assert_false(source_map_unpack(&text, text_of("data:application/json;base64,e!")));
  buffer_free(&text);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_place_has_the_segment_before_it_on_its_line),
      cmocka_unit_test(a_damaged_map_is_refused), cmocka_unit_test(a_data_url_is_unpacked)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
