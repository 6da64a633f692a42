/* The diff of imagined runs: what is matched with what, and what is called a change. */
#include "protocol/base/cells.h"
#include "tests/unit/unit.h"
#include "tests/unit/view_example.h"

#include <stdio.h>

#define JIT CATEGORY_JIT

struct part {
  const char *name, *file;
  uint32_t line, last_line, hot_line;
  unsigned samples;
  enum category category;
};

/* A run of these functions, up to one with no name. All their files have `source`, if given. */
static int64_t run_of(const char *source, const struct part *parts) {
  struct story story = {0};
  story_begin(&story, EXAMPLE_PID, "vm");
  if (source) STORY_ADD(&story, RECORD_SOURCE, record_source, (.id = 1), source, NULL);
  for (uint64_t id = 1; parts[id - 1].name; id++) {
    const struct part *part = &parts[id - 1];
    STORY_ADD(
        &story, RECORD_FUNCTION, record_function,
        (.id = id, .source = source != NULL, .line = part->line, .last_line = part->last_line),
        part->name, part->file, NULL);
    story.sample.category = part->category;
    STORY_SAMPLES(&story, part->samples, {0x42, 0, FRAME_ADDRESS, FRAME_MACHINERY},
                  {id, part->hot_line, FRAME_GUEST, 0});
  }
  story_add_totals(&story);
  int64_t profile = 0;
  if (analysis_build(story_supply, &story, &profile)) fail_msg("%s", vmscope_error());
  return profile;
}
#define RUN(source, ...) run_of(source, (const struct part[]){__VA_ARGS__, {0}})

/* Closes both profiles. */
static vmscope_rows *diff(int64_t old, int64_t new, const char *query) {
  vmscope_rows *rows = NULL;
  if (analysis_diff(old, new, query, &rows)) fail_msg("%s", vmscope_error());
  analysis_close(old);
  analysis_close(new);
  return rows;
}

#define COUNTS "name old_samples new_samples"

TEST(shares_and_times_answer_different_questions) {
  const struct part before[] = {
      {"a", "/f", 1, 2, 2, 1000, JIT}, {"b", "/f", 3, 4, 4, 1000, JIT}, {0}};
  const struct part after[] = {
      {"a", "/f", 1, 2, 2, 3000, JIT}, {"b", "/f", 3, 4, 4, 1000, JIT}, {0}};
  const char *columns = "name change_points verdict";
  assert_string_equal(rows_as_text(diff(run_of(NULL, before), run_of(NULL, after), ""), columns),
                      "a 25 more|b -25 less");
  assert_string_equal(
      rows_as_text(diff(run_of(NULL, before), run_of(NULL, after), "same_work=1"), columns),
      "a 100 slower|b 0 noise");
}

TEST(a_function_is_found_again_in_a_renamed_and_edited_file) {
  int64_t old =
      RUN("function new()\n slow()\nend\nfunction new(x)\n fast()\nend\n",
          {"new", "/one/a.lua", 1, 3, 2, 300, JIT}, {"new", "/one/a.lua", 4, 6, 5, 100, JIT});
  int64_t new =
      RUN("function new(x)\n fast()\nend\n\nfunction new()\n slow()\nend\n",
          {"new", "/two/b.lua", 1, 3, 2, 101, JIT}, {"new", "/two/b.lua", 5, 7, 6, 298, JIT});
  assert_string_equal(rows_as_text(diff(old, new, "same_work=1"), "line old_samples new_samples"),
                      "5 300 298|1 100 101");
}

TEST(one_name_in_two_files_is_two_functions) {
  int64_t old = RUN(NULL, {"new", "/a", 1, 2, 1, 900, JIT}, {"other", "/b", 5, 6, 5, 100, JIT});
  int64_t new = RUN(NULL, {"new", "/b", 1, 2, 1, 900, JIT}, {"stays", "/a", 5, 6, 5, 100, JIT});
  assert_string_equal(rows_as_text(diff(old, new, ""), COUNTS),
                      "new 0 900|stays 0 100|other 100 0|new 900 0");
}

TEST(a_line_follows_its_text_and_a_deleted_one_is_marked) {
  int64_t old = RUN("function f()\n kept()\nend\nfunction g()\n gone()\nend\n",
                    {"f", "/a", 1, 3, 2, 500, JIT}, {"g", "/a", 4, 6, 5, 500, JIT});
  int64_t new = RUN("function f()\n added()\n\tkept()\nend\nfunction g()\n other()\nend\n",
                    {"f", "/a", 1, 4, 3, 500, JIT}, {"g", "/a", 5, 7, 6, 500, JIT});
  assert_string_equal(rows_as_text(diff(old, new, "by=line"), COUNTS),
                      "a:6 0 500|a:5 (old) 500 0|a:3 500 500");
}

TEST(leaving_the_jit_is_pointed_out_though_the_share_stays) {
  int64_t old = RUN(NULL, {"fell", "/a", 1, 2, 1, 600, JIT}, {"kept", "/a", 3, 4, 3, 400, JIT});
  int64_t new = RUN(NULL, {"fell", "/a", 1, 2, 1, 600, CATEGORY_INTERPRETER},
                    {"kept", "/a", 3, 4, 3, 400, JIT});
  vmscope_rows *rows = diff(old, new, "");
  assert_contains(vmscope_rows_note(rows, 0), "fell (a:1) fell out of the JIT");
  assert_string_equal(rows_as_text(rows, "name verdict fell_out_of_jit"),
                      "fell noise 1|kept noise 0");
}

/* Forty functions with shares from 0.1% to 5%; `extra` more parts in 820 go to the first. */
static int64_t random_run(uint64_t *seed, unsigned samples, unsigned extra) {
  enum { COUNT = 40, PARTS = COUNT * (COUNT + 1) / 2 };
  static char names[COUNT][4];
  struct part parts[COUNT + 1] = {0};
  for (uint32_t i = 0; i < COUNT; i++) {
    (void)snprintf(names[i], sizeof names[i], "f%u", i);
    parts[i] = (struct part){names[i], "/a", i + 1, i + 1, i + 1, 0, JIT};
  }
  while (samples--) {
    uint64_t part = random_below(seed, PARTS + extra), i = 0;
    while (i < COUNT && part > i) part -= ++i;
    parts[i % COUNT].samples++;
  }
  return run_of(NULL, parts);
}

/* Of 100 pairs, 1 may raise a false alarm on average; 4 or more would be a chance of 2%. */
TEST(noise_is_not_called_a_change_and_a_change_is) {
  uint64_t seed = 1;
  unsigned alarms = 0, found = 0;
  for (unsigned pair = 0; pair < 100; pair++) {
    int64_t old = random_run(&seed, pair % 2 ? 200 : 2000, 0);
    vmscope_rows *rows = diff(old, random_run(&seed, 2000, 0), pair % 4 < 2 ? "" : "by=line");
    alarms += !cell_is(rows, 0, "verdict", "noise");
    vmscope_rows_free(rows);
  }
  for (unsigned pair = 0; pair < 10; pair++) {
    int64_t old = random_run(&seed, 2000, 0);
    vmscope_rows *rows = diff(old, random_run(&seed, 2000, 25), "");
    found += cell_is(rows, 0, "verdict", "more") && cell_is(rows, 0, "name", "f0");
    vmscope_rows_free(rows);
  }
  assert_in_range(alarms, 0, 3);
  assert_int_equal(found, 10);
}

TEST(what_cannot_be_compared_says_why) {
  int64_t full = RUN(NULL, {"a", "/a", 1, 2, 1, 10, JIT}),
          empty = RUN(NULL, {"a", "/a", 1, 2, 1, 0, JIT});
  vmscope_rows *rows;
  assert_int_equal(analysis_diff(full, empty, "", &rows), VMSCOPE_NOT_FOUND);
  assert_contains(vmscope_error(), "the new profile has no samples");
  assert_int_equal(analysis_diff(full, full, "by=code", &rows), VMSCOPE_INVALID);
  assert_contains(vmscope_error(), "function, line or category");
  assert_int_equal(analysis_diff(full, full, "by=line&total=1", &rows), VMSCOPE_INVALID);
  analysis_close(full);
  analysis_close(empty);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shares_and_times_answer_different_questions),
      cmocka_unit_test(a_function_is_found_again_in_a_renamed_and_edited_file),
      cmocka_unit_test(one_name_in_two_files_is_two_functions),
      cmocka_unit_test(a_line_follows_its_text_and_a_deleted_one_is_marked),
      cmocka_unit_test(leaving_the_jit_is_pointed_out_though_the_share_stays),
      cmocka_unit_test(noise_is_not_called_a_change_and_a_change_is),
      cmocka_unit_test(what_cannot_be_compared_says_why),
  };
  return cmocka_run_group_tests_name("diff", tests, NULL, NULL);
}
