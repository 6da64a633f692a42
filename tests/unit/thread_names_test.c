/* A sample has the name that its thread had at its time. */
#include "protocol/stream/history.h"
#include "tests/unit/scene.h"
#include "tests/unit/story.h"

#define NAMES                                                                                      \
  "SELECT name, sum(samples) FROM tally JOIN thread ON thread.id = thread GROUP BY thread.id"      \
  " ORDER BY thread.id"

enum { TID = 7 };

static struct story story;

static int set_up(void **state) {
  /* Early enough to be long past, however recently the machine started. */
  story = (struct story){.time = 1, .sample = {.weight = MILLISECOND, .tid = TID}};
  STORY_ADD(&story, RECORD_THREAD, record_thread, (.tid = TID), "main", NULL);
  return scene_set_up(state);
}

static int tear_down(void **state) {
  buffer_free(&story.records);
  return scene_tear_down(state);
}

static void rename_to(const char *name) {
  STORY_ADD(&story, RECORD_THREAD, record_thread, (.tid = TID, .renamed = 1), name, NULL);
}

/* A change of name has a moment to itself, so that no sample has its time. */
static void work(unsigned milliseconds) {
  STORY_SAMPLES(&story, milliseconds, {1, 0, FRAME_ADDRESS, 0});
  story.time += MICROSECOND;
}

static void commit(void) {
  assert_ok(story_supply(&story, builder_add, scene.stream));
  assert_ok(builder_commit(scene.builder));
}

static void finish(void) {
  assert_ok(story_supply(&story, builder_add, scene.stream));
  scene_finish();
}

TEST(each_name_has_its_own_time_and_one_row) {
  work(30);
  rename_to("parse");
  work(150);
  commit();
  rename_to("parse");
  rename_to("render");
  work(50);
  rename_to("parse");
  work(1);
  rename_to("main");
  work(2);
  rename_to("idle");
  finish();
  assert_answer(NAMES, "main,32;parse,151;render,50");
}

TEST(a_change_may_be_reported_after_the_samples_that_follow_it) {
  work(40);
  uint64_t changed = story.time;
  work(20);
  rename_to("main");
  story.time = changed;
  rename_to("render");
  finish();
  assert_answer(NAMES, "main,40;render,20");
}

TEST(a_thread_that_names_itself_at_once_has_only_that_name) {
  work(4);
  commit();
  rename_to("runtime");
  work(4);
  rename_to("worker");
  work(100);
  rename_to("idle");
  work(5);
  finish();
  assert_answer(NAMES, "worker,108;idle,5");
}

TEST(also_if_it_is_never_sampled_again) {
  work(8);
  commit();
  rename_to("worker");
  finish();
  assert_answer(NAMES, "worker,8");
}

TEST(a_reused_tid_begins_anew) {
  work(20);
  rename_to("first");
  work(30);
  STORY_ADD(&story, RECORD_THREAD, record_thread, (.tid = TID), "main", NULL);
  work(3);
  rename_to("second");
  work(40);
  finish();
  assert_answer(NAMES, "main,20;first,30;second,43");
}

TEST(the_next_file_has_the_names_that_follow) {
  work(20);
  rename_to("parse");
  work(6000);
  commit();
  assert_ok(builder_rotate(scene.builder, scene_file("next"), false));
  work(5);
  rename_to("render");
  work(30);
  finish();
  assert_answer(NAMES, "main,20;parse,6000");
  assert_string_equal(ask_file(scene_file("next"), NAMES), "parse,5;render,30");
}

TEST(a_title_that_another_thread_inherited_stays_known_as_one) {
  STORY_ADD(&story, RECORD_PROCESS, record_process, (.pid = TID), "program", "program", NULL);
  rename_to("title");
  story.time += MILLISECOND;
  STORY_ADD(&story, RECORD_THREAD, record_thread, (.tid = TID + 1), "title", NULL);
  rename_to("other title");
  story.sample.tid = TID + 1;
  work(6000);
  commit();
  assert_ok(builder_rotate(scene.builder, scene_file("next"), false));
  work(5);
  finish();
  assert_string_equal(ask_file(scene_file("next"), "SELECT tid, name FROM thread ORDER BY 1, 2"),
                      "7,other title;7,title;8,title");
}

static vmscope_status count_names(void *count, const struct record *record) {
  *(size_t *)count += record->kind == RECORD_THREAD;
  return VMSCOPE_OK;
}

TEST(a_history_keeps_the_names_of_its_window_and_few_others) {
  struct history *history = history_create(1 << 20, SECOND);
  for (int i = 0; i < 100000; i++) {
    rename_to(i % 2 ? "odd" : "even");
    work(1);
  }
  rename_to("parse");
  work(3000);
  for (int i = 0; i < 10000; i++) /* enough for the history to be thinned again */
    STORY_ADD(&story, RECORD_FUNCTION, record_function, (.id = 1), "f", "a", NULL);
  rename_to("render");
  work(250);
  story_supply(&story, history_add, history);
  size_t names = 0;
  history_supply(history, count_names, &names);
  assert_int_equal(names, 2);
  assert_ok(history_supply(history, builder_add, scene.stream));
  history_destroy(history);
  scene_finish();
  assert_answer(NAMES, "parse,750;render,250");
}

#define NAMES_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      NAMES_TEST(each_name_has_its_own_time_and_one_row),
      NAMES_TEST(a_change_may_be_reported_after_the_samples_that_follow_it),
      NAMES_TEST(a_thread_that_names_itself_at_once_has_only_that_name),
      NAMES_TEST(also_if_it_is_never_sampled_again),
      NAMES_TEST(a_reused_tid_begins_anew),
      NAMES_TEST(the_next_file_has_the_names_that_follow),
      NAMES_TEST(a_title_that_another_thread_inherited_stays_known_as_one),
      NAMES_TEST(a_history_keeps_the_names_of_its_window_and_few_others)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
