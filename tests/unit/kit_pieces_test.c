/* The kit's queue, cache of announcements, source files and thread names. */
#include "protocol/base/clock.h"
#include "tests/unit/unit.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/queue.h"
#include "vm-plugin/kit/sources.h"
#include "vm-plugin/kit/thread_tags.h"
#include "vm-plugin/kit/threads.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

QUEUE(test_queue, 64 << 10);

static bool send_digit(uint32_t digit) {
  return queue_send(&test_queue, &(struct record){.kind = digit}, sizeof(struct record));
}

static int received;

static void append_digit(const struct record *message) {
  received = received * 10 + (int)message->kind;
}

static void a_child_is_not_held_up_by_a_half_sent_message(void **unused) {
  (void)unused;
  assert_true(send_digit(1));
  test_queue.reader.ring.positions->head += 24; /* as a sender does first */
  assert_true(send_digit(2));
  pid_t child = fork();
  if (child == 0) {
    send_digit(3);
    queue_drain(&test_queue, append_digit);
    _exit(received);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(WEXITSTATUS(status), 13);
}

static void an_announcement_holds_for_one_object_time_and_stream(void **unused) {
  (void)unused;
  struct cache_entry entry = {0};
  cache_put(cache_key(&entry, 7, SECOND), 42);
  assert_int_equal(cache_get(cache_key(&entry, 7, ANNOUNCEMENT_LIFE)), 42);
  assert_int_equal(cache_get(cache_key(&entry, 7, SECOND + ANNOUNCEMENT_LIFE)), 0);
  assert_int_equal(cache_get(cache_key(&entry, 8, SECOND)), 0);
  entry.value = 43; /* another writer has got this far */
  assert_int_equal(cache_get(cache_key(&entry, 7, SECOND)), 0);

  struct cache_key early = cache_key(&entry, 7, SECOND);
  output_epoch++;
  cache_put(early, 42);
  assert_int_equal(cache_get(cache_key(&entry, 7, SECOND)), 0);
}

static bool accept_any(const void *context, struct text text, const struct stat *facts) {
  (void)context, (void)text, (void)facts;
  return true;
}

static void a_new_file_needs_a_check_and_then_outlives_its_removal(void **unused) {
  (void)unused;
  char path[] = "/tmp/vmscope-source-XXXXXX";
  sources_note_start();
  usleep(30000); /* the start is known only to a clock tick */
  int descriptor = mkstemp(path);
  assert_int_equal(write(descriptor, "one\ntwo", 7), 7);
  futimens(descriptor, (struct timespec[2]){{1, 0}, {1, 0}});
  close(descriptor);
  bool is_taken_unchecked = source_file_find(text_of(path), 0, NULL, NULL);
  const struct checked_file *file = source_file_find(text_of(path), 1, accept_any, NULL);
  unlink(path);
  assert_false(is_taken_unchecked);
  assert_non_null(file);
  assert_ptr_equal(source_file_find(text_of(path), 1, accept_any, NULL), file);
  assert_int_equal(source_file_line_at(file, 3), 1);
  assert_int_equal(source_file_line_at(file, 4), 2);
  assert_true(text_equals(source_file_line(file, 2), text_of("two")));
  assert_int_equal(source_file_line(file, 3).size, 0);
  source_files_forget();
  assert_null(source_file_find(text_of(path), 1, accept_any, NULL));
}

static _Atomic pid_t waiter_id;

static void *wait_until_cancelled(void *unused) {
  for (waiter_id = gettid();;) pause();
  return unused;
}

static const char *name_when_sampling_starts(pid_t tid) {
  static struct walk walk;
  *walk.thread_name = '\0';
  walk.sample.tid = (uint32_t)tid;
  thread_add(tid);
  thread_tags_apply(&walk);
  thread_remove(0);
  return walk.thread_name;
}

static void a_name_from_another_thread_does_not_pass_to_a_later_one(void **unused) {
  pthread_t waiter;
  assert_int_equal(pthread_create(&waiter, NULL, wait_until_cancelled, unused), 0);
  while (!waiter_id) usleep(100);
  thread_set_name(waiter_id, text_of("early"));
  assert_string_equal(name_when_sampling_starts(waiter_id), "early");
  thread_tags_find(waiter_id)->started--; /* as if an earlier thread with its id had been named */
  assert_string_equal(name_when_sampling_starts(waiter_id), "");
  thread_set_name(waiter_id, text_of("late"));
  assert_string_equal(name_when_sampling_starts(waiter_id), "late");
  pthread_cancel(waiter);
  pthread_join(waiter, NULL);

  thread_set_name(getppid(), text_of("of another process"));
  assert_null(thread_tags_find(getppid()));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_is_not_held_up_by_a_half_sent_message),
      cmocka_unit_test(an_announcement_holds_for_one_object_time_and_stream),
      cmocka_unit_test(a_new_file_needs_a_check_and_then_outlives_its_removal),
      cmocka_unit_test(a_name_from_another_thread_does_not_pass_to_a_later_one),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
