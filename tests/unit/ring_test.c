/* The ring, and the sink that sends large records through it. Also run under ThreadSanitizer. */
#include "tests/unit/unit.h"
#include "vm-plugin/output/sink.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum { WRITERS = 3, RECORDS = 20000, LARGEST = 100000 };

static struct ring_positions positions;
static _Alignas(uint64_t) char data[RING_LEAST_CAPACITY];
static const struct ring ring = {&positions, data, sizeof data};

static int empty_ring(void **unused) {
  (void)unused;
  positions.head = positions.tail = 0;
  memset(data, 0, sizeof data);
  return 0;
}

/* A record's kind is its writer and its time its number, and the rest follows from those. */
static const struct record *make_record(uint64_t *words, uint32_t writer, uint64_t number,
                                        size_t size) {
  for (size_t i = 2; i < size / 8; i++) words[i] = hash_word(number * WRITERS + writer, i);
  struct record header = {(uint32_t)size, writer, number};
  return memcpy(words, &header, sizeof header);
}

struct seen {
  uint64_t count, next[WRITERS];
};

static vmscope_status check_record(void *context, const struct record *record) {
  static uint64_t expected[LARGEST / 8];
  struct seen *seen = context;
  assert_in_range(record->kind, 0, WRITERS - 1);
  assert_true(record->time >= seen->next[record->kind]);
  assert_memory_equal(record, make_record(expected, record->kind, record->time, record->size),
                      record->size);
  seen->next[record->kind] = record->time + 1;
  seen->count++;
  return VMSCOPE_OK;
}

static _Atomic uint64_t refused, writers_done;

static void *write_many(void *argument) {
  uint32_t writer = (uint32_t)(uintptr_t)argument;
  uint64_t seed = (uint64_t)writer << 32, words[64];
  for (uint64_t number = 0; number < RECORDS; number++) {
    size_t size = 16 + 8 * random_below(&seed, 62);
    if (ring_write(&ring, make_record(words, writer, number, size), size, false, 0)) continue;
    if (refused++ % 8 == 0) sched_yield();
  }
  writers_done++;
  return NULL;
}

static void racing_writers_are_read_whole_and_in_order_or_refused(void **unused) {
  (void)unused;
  pthread_t threads[WRITERS];
  for (uintptr_t i = 0; i < WRITERS; i++) pthread_create(&threads[i], NULL, write_many, (void *)i);
  struct ring_reader reader = {.ring = ring};
  struct seen seen = {0};
  for (bool is_last = false; !is_last; sched_yield()) {
    is_last = writers_done == WRITERS;
    assert_int_equal(ring_read(&reader, check_record, &seen), VMSCOPE_OK);
  }
  for (size_t i = 0; i < WRITERS; i++) pthread_join(threads[i], NULL);
  assert_int_equal(seen.count + refused, WRITERS * RECORDS);
  assert_true(seen.count > sizeof data / 512);
  ring_reader_free(&reader);
}

static void reports_of_any_size_all_arrive_between_samples(void **unused) {
  (void)unused;
  static uint64_t words[LARGEST / 8];
  struct live_totals totals = {0};
  struct sink sink = {.ring = ring, .totals = &totals};
  struct ring_reader reader = {.ring = ring};
  struct seen seen = {0};
  uint64_t seed = 7, written = 0;
  for (uint64_t number = 0; number < 3000; number++) {
    size_t size = 16 + 8 * random_below(&seed, number % 10 ? 200 : LARGEST / 8 - 2);
    sink_send(&sink, (const char *)make_record(words, 0, number, size), size);
    written += 1 + ring_write(&ring, make_record(words, 1, number, 64), 64, false, 0);
    if (random_below(&seed, 4) == 0) assert_int_equal(ring_read(&reader, check_record, &seen), 0);
  }
  for (bool is_clear = false; !is_clear;) {
    is_clear = sink_flush(&sink);
    assert_int_equal(ring_read(&reader, check_record, &seen), VMSCOPE_OK);
  }
  assert_int_equal(totals.lost_records, 0);
  assert_int_equal(seen.count, written);
  ring_reader_free(&reader);
}

static void a_reader_that_never_comes_costs_bounded_memory(void **unused) {
  (void)unused;
  static uint64_t words[LARGEST / 8];
  struct live_totals totals = {0};
  struct sink sink = {.ring = ring, .totals = &totals};
  make_record(words, 0, 0, LARGEST);
  for (int i = 0; i < 400; i++) sink_send(&sink, (const char *)words, LARGEST);
  assert_in_range(totals.lost_records, 150, 250);
  assert_true(sink.backlog.size < 2 * (size_t)RECORD_MAX_SIZE);
  sink_lose_backlog(&sink);
  assert_in_range(totals.lost_records, 400 - sizeof data / 2 / LARGEST, 400);
}

static void the_last_reports_get_the_room_that_was_kept_for_samples(void **unused) {
  (void)unused;
  enum { SIZE = 512, COUNT = RING_LEAST_CAPACITY / SIZE * 3 / 4 };
  uint64_t words[SIZE / 8];
  struct live_totals totals = {0};
  struct sink sink = {.ring = ring, .totals = &totals};
  for (uint64_t i = 0; i < COUNT; i++)
    sink_send(&sink, (const char *)make_record(words, 0, i, SIZE), SIZE);
  sink_lose_backlog(&sink);
  struct ring_reader reader = {.ring = ring};
  struct seen seen = {0};
  assert_int_equal(ring_read(&reader, check_record, &seen), VMSCOPE_OK);
  ring_reader_free(&reader);
  assert_int_equal(seen.count, COUNT);
  assert_int_equal(totals.lost_records, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(racing_writers_are_read_whole_and_in_order_or_refused, empty_ring),
      cmocka_unit_test_setup(reports_of_any_size_all_arrive_between_samples, empty_ring),
      cmocka_unit_test_setup(a_reader_that_never_comes_costs_bounded_memory, empty_ring),
      cmocka_unit_test_setup(the_last_reports_get_the_room_that_was_kept_for_samples, empty_ring)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
