/* The timer's side of a race that a real program shows only now and then. */
#include "protocol/base/clock.h"
#include "tests/unit/unit.h"
#include "vm-plugin/sampler/trigger_timer.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_set(const struct thread *thread) {
  struct itimerspec times;
  assert_int_equal(syscall(SYS_timer_gettime, thread->timer.id, &times), 0);
  return times.it_interval.tv_sec || times.it_interval.tv_nsec;
}

static void a_signal_on_its_way_does_not_end_a_pause(void **state) {
  (void)state;
  static struct thread thread = {.timer.id = -1, .signal = SIGURG};
  thread.tid = gettid();
  assert_true(timer_start(&thread, 50 * MILLISECOND));
  timer_pause(&thread);
  timer_take(&thread);
  assert_false(is_set(&thread));
  timer_set_period(&thread, 50 * MILLISECOND);
  assert_true(is_set(&thread));
  timer_stop(&thread);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_signal_on_its_way_does_not_end_a_pause)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
