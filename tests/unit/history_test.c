#include "protocol/stream/history.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

enum { CODE_BYTES = 4000, CODE_BASE = 0x100000 };

struct contents {
  uint64_t counts[RECORD_CLEAR + 1];
  uint64_t bytes, first_time, frames_hash;
  struct totals totals;
  uint64_t wanted_code;
  bool has_wanted_code;
};

static vmscope_status take_stock(void *context, const struct record *record) {
  struct contents *contents = context;
  contents->bytes += record->size;
  if (contents->counts[record->kind]++ == 0 && record->kind == RECORD_SAMPLE)
    contents->first_time = record->time;
  if (record->kind == RECORD_SAMPLE)
    contents->frames_hash = hash_bytes(contents->frames_hash, record, record->size);
  if (record->kind == RECORD_TOTALS)
    contents->totals = ((const struct record_totals *)record)->totals;
  if (record->kind == RECORD_CODE)
    contents->has_wanted_code |= ((const struct record_code *)record)->id == contents->wanted_code;
  return VMSCOPE_OK;
}

static struct contents contents_of(struct history *history, uint64_t wanted_code) {
  struct contents contents = {.wanted_code = wanted_code};
  assert_int_equal(history_supply(history, take_stock, &contents), VMSCOPE_OK);
  assert_int_equal(contents.totals.taken, contents.counts[RECORD_SAMPLE] + contents.totals.lost +
                                              contents.totals.discarded);
  return contents;
}

static void add_random_samples(struct story *story, unsigned count) {
  uint64_t seed = 3;
  for (unsigned i = 0; i < count; i++) {
    struct frame frames[6];
    for (size_t k = 0; k < 6; k++)
      frames[k] = (struct frame){random_below(&seed, 3), 0, FRAME_ADDRESS, 0};
    story_add_samples(story, 1, frames, 1 + random_below(&seed, 6));
  }
}

static vmscope_status add_and_take_stock(void *context, const struct record *record) {
  void **both = context;
  take_stock(both[1], record);
  return history_add(both[0], record);
}

static struct history *history_of_samples(size_t limit, uint64_t window, unsigned count,
                                          struct contents *given) {
  struct story story = {0};
  story_begin(&story, 1, "program");
  add_random_samples(&story, count);
  struct history *history = history_create(limit, window);
  story_supply(&story, add_and_take_stock, (void *[]){history, given});
  buffer_free(&story.records);
  return history;
}

static void samples_come_back_as_they_went_in(void **unused) {
  (void)unused;
  struct contents given = {0};
  struct history *history = history_of_samples(64 << 20, 0, 30000, &given);
  assert_int_equal(contents_of(history, 0).frames_hash, given.frames_hash);
  history_add(history, &(struct record){sizeof(struct record), RECORD_CLEAR, 0});
  assert_int_equal(contents_of(history, 0).totals.discarded, 30000);
  history_destroy(history);
}

static void a_window_keeps_the_recent_past(void **unused) {
  (void)unused;
  struct history *history = history_of_samples(64 << 20, 2 * SECOND, 30000, &(struct contents){0});
  struct contents kept = contents_of(history, 0);
  assert_in_range(kept.counts[RECORD_SAMPLE], 2000, 2001);
  assert_true(kept.first_time >= STORY_START + 27 * SECOND);
  assert_int_equal(kept.totals.lost, 0);
  history_destroy(history);
}

static void past_the_limit_the_oldest_samples_are_lost_and_counted(void **unused) {
  (void)unused;
  struct history *history = history_of_samples(1 << 20, 0, 60000, &(struct contents){0});
  struct contents kept = contents_of(history, 0);
  assert_in_range(kept.counts[RECORD_SAMPLE], 9000, 30000);
  assert_int_equal(kept.totals.taken, 60000);
  assert_int_equal(kept.totals.discarded, 0);
  history_destroy(history);
}

static void code_churn_keeps_what_was_sampled_and_little_else(void **unused) {
  (void)unused;
  static const char bytes[CODE_BYTES];
  struct history *history = history_create(16 << 20, 0);
  struct story story = {0};
  story_begin(&story, 1, "program");
  for (uint64_t id = 1; id <= 20000; id++) {
    uint64_t address = CODE_BASE + id * 2 * CODE_BYTES;
    story_add_code(&story,
                   &(struct story_code){
                       id, id == 5 ? 4 : 0, address, "code", {bytes, sizeof bytes}, .begins = {0}});
    STORY_SAMPLES(&story, 1, {id == 5 ? address + 3000 : 1, 0, FRAME_ADDRESS, 0});
    if (id != 7) STORY_ADD(&story, RECORD_CODE_REMOVE, record_code_update, (.id = id), NULL);
    story_supply(&story, history_add, history);
  }
  struct contents kept = contents_of(history, 5);
  assert_int_equal(kept.counts[RECORD_SAMPLE], 20000);
  assert_int_equal(kept.totals.lost_records, 0);
  assert_true(kept.bytes < 10 << 20);
  assert_true(kept.has_wanted_code);
  assert_true(contents_of(history, 4).has_wanted_code); /* its parent */
  assert_true(contents_of(history, 7).has_wanted_code); /* still alive */
  assert_false(contents_of(history, 6).has_wanted_code);
  buffer_free(&story.records);
  history_destroy(history);
}

/* For 30 s, ten new functions with their sources come in each millisecond. One is sampled. */
static struct history *history_of_many_functions(struct story *story) {
  struct history *history = history_create(16 << 20, 5 * SECOND);
  story_begin(story, 1, "program");
  for (uint64_t id = 1; id <= 300000; id++) {
    STORY_ADD(story, RECORD_SOURCE, record_source, (.id = id), "return function() end", NULL);
    STORY_ADD(story, RECORD_FUNCTION, record_function, (.id = id, .source = id), "f", "a", NULL);
    if (id % 10 == 0) STORY_SAMPLES(story, 1, {id, 0, FRAME_GUEST, 0});
    story_supply(story, history_add, history);
  }
  return history;
}

static void functions_that_nothing_refers_to_do_not_crowd_out_samples(void **unused) {
  (void)unused;
  struct story story = {0};
  struct history *history = history_of_many_functions(&story);
  struct contents kept = contents_of(history, 0);
  assert_in_range(kept.counts[RECORD_SAMPLE], 5000, 5001);
  assert_int_equal(kept.totals.lost, 0);
  assert_int_equal(kept.totals.lost_records, 0);
  STORY_SAMPLES(&story, 2, {220001, 0, FRAME_GUEST, 0}); /* announced 8 s ago, and dropped */
  STORY_SAMPLES(&story, 2, {220000, 0, FRAME_GUEST, 0}); /* sampled then, so it was kept */
  story_supply(&story, history_add, history);
  assert_int_equal(contents_of(history, 0).totals.lost_records, 1);
  buffer_free(&story.records);
  history_destroy(history);
}

static void add_sampled_code(struct story *story, struct history *history, uint64_t id) {
  static const char bytes[CODE_BYTES];
  uint64_t address = CODE_BASE + id * 2 * CODE_BYTES;
  story_add_code(
      story, &(struct story_code){id, 0, address, "code", {bytes, sizeof bytes}, .begins = {0}});
  STORY_SAMPLES(story, 1, {address, 0, FRAME_ADDRESS, 0});
  story_supply(story, history_add, history);
}

static void the_oldest_samples_make_way_when_their_dead_code_fills_the_limit(void **unused) {
  (void)unused;
  struct history *history = history_create(16 << 20, 5 * SECOND);
  struct story story = {0};
  story_begin(&story, 1, "program");
  for (uint64_t id = 1; id <= 20000; id++) {
    add_sampled_code(&story, history, id);
    STORY_ADD(&story, RECORD_CODE_REMOVE, record_code_update, (.id = id), NULL);
  }
  struct contents kept = contents_of(history, 20000);
  assert_true(kept.has_wanted_code);
  assert_in_range(kept.counts[RECORD_SAMPLE], 1000, 4000);
  assert_int_equal(kept.totals.lost_records, 0);
  buffer_free(&story.records);
  history_destroy(history);
}

static void a_history_that_live_code_has_filled_recovers_when_that_dies(void **unused) {
  (void)unused;
  struct history *history = history_create(16 << 20, 5 * SECOND);
  struct story story = {0};
  story_begin(&story, 1, "program");
  for (uint64_t id = 1; id <= 5000; id++) add_sampled_code(&story, history, id);
  struct contents full = contents_of(history, 5000);
  assert_false(full.has_wanted_code);
  assert_int_equal(full.counts[RECORD_SAMPLE], 5000);
  for (uint64_t id = 1; id <= 5000; id++)
    STORY_ADD(&story, RECORD_CODE_REMOVE, record_code_update, (.id = id), NULL);
  STORY_SAMPLES(&story, 6000, {1, 0, FRAME_ADDRESS, 0});
  for (uint64_t id = 5001; id <= 6500; id++) add_sampled_code(&story, history, id);
  assert_true(contents_of(history, 6500).has_wanted_code);
  buffer_free(&story.records);
  history_destroy(history);
}

static void code_that_comes_while_sampling_is_stopped_leaves_the_window_alone(void **unused) {
  (void)unused;
  struct history *history = history_of_samples(64 << 20, SECOND, 500, &(struct contents){0});
  struct story story = {.time = STORY_START + 60 * SECOND};
  story_add_code(&story,
                 &(struct story_code){1, 0, CODE_BASE, .name = "late", .bytes = text_of("bytes")});
  story_supply(&story, history_add, history);
  assert_int_equal(contents_of(history, 0).counts[RECORD_SAMPLE], 500);
  buffer_free(&story.records);
  history_destroy(history);
}

static void add_library(struct story *story, uint64_t start, const char *path) {
  STORY_ADD(story, RECORD_LIBRARY, record_library, (.start = start, .end = start + 100), path, "",
            "", NULL);
}

static void a_library_is_kept_again_only_after_it_was_gone(void **unused) {
  (void)unused;
  struct story story = {0};
  for (int i = 0; i < 3; i++) {
    add_library(&story, 1000, "first");
    add_library(&story, 2000, "second");
  }
  add_library(&story, 1050, "overlaps the first");
  add_library(&story, 1000, "first");
  STORY_ADD(&story, RECORD_LIBRARY_GONE, record_library_gone, (.start = 2000), NULL);
  add_library(&story, 2000, "second");
  add_library(&story, 1000, "first");
  struct history *history = history_create(64 << 20, 0);
  story_supply(&story, history_add, history);
  assert_int_equal(contents_of(history, 0).counts[RECORD_LIBRARY], 5);
  buffer_free(&story.records);
  history_destroy(history);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(samples_come_back_as_they_went_in),
      cmocka_unit_test(a_window_keeps_the_recent_past),
      cmocka_unit_test(code_that_comes_while_sampling_is_stopped_leaves_the_window_alone),
      cmocka_unit_test(a_library_is_kept_again_only_after_it_was_gone),
      cmocka_unit_test(past_the_limit_the_oldest_samples_are_lost_and_counted),
      cmocka_unit_test(code_churn_keeps_what_was_sampled_and_little_else),
      cmocka_unit_test(functions_that_nothing_refers_to_do_not_crowd_out_samples),
      cmocka_unit_test(the_oldest_samples_make_way_when_their_dead_code_fills_the_limit),
      cmocka_unit_test(a_history_that_live_code_has_filled_recovers_when_that_dies)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
