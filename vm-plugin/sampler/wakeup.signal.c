#include "vm-plugin/sampler/wakeup.h"

#include "protocol/base/clock.h"
#include "vm-plugin/sampler/handler.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BRIEF_WAIT (10 * MILLISECOND)
#define SHORT_WAIT (50 * MILLISECOND)
#define LONG_WAIT (2 * SECOND)

struct own_thread sampler_thread;
/* wakeup_send counts up the first; wakeup_acknowledge sets the second, a futex that senders wait
 * on. */
static _Atomic uint32_t sent, answered;
static _Atomic uint64_t patience_ends; /* for a forked child's streams; 0 before the first wait */

/* A thread that is just about to sleep misses this, and finds the wakeup when it next wakes. */
static void wake(void) { syscall(SYS_futex, &sampler_thread.must_end, FUTEX_WAKE_PRIVATE, 1); }

void wakeup_send(void) {
  sent++;
  wake();
}

/* `is_needed`, if given, can end the wait before all the work is done. */
static void send_and_wait(uint64_t end, const _Atomic bool *is_needed) {
  if (handler_state.is_threadless) return;
  uint32_t number = ++sent;
  for (uint32_t seen; (int32_t)((seen = answered) - number) < 0;) {
    if (!handler_state.is_sampling || (is_needed && !*is_needed)) return;
    wake();
    if (clock_now() > end) return;
    syscall(SYS_futex, &answered, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){0, MILLISECOND});
  }
}

void wakeup_send_and_wait(void) { send_and_wait(clock_now() + SHORT_WAIT, NULL); }
void wakeup_wait_for_perf(void) { send_and_wait(clock_now() + BRIEF_WAIT, NULL); }
void wakeup_wait_for_safety(void) { send_and_wait(clock_now() + LONG_WAIT, NULL); }

void wakeup_expect_stream(bool is_expected) {
  patience_ends = 0;
  handler_state.wants_stream = is_expected;
}

void wakeup_wait_for_stream(void) {
  atomic_compare_exchange_strong(&patience_ends, &(uint64_t){0}, clock_now() + SHORT_WAIT);
  send_and_wait(patience_ends, &handler_state.wants_stream);
}

uint32_t wakeup_pending(void) { return sent == answered ? 0 : sent; }

static void wake_senders(void) { syscall(SYS_futex, &answered, FUTEX_WAKE_PRIVATE, INT32_MAX); }

void wakeup_acknowledge_stream(void) {
  handler_state.wants_stream = false;
  wake_senders();
}

void wakeup_acknowledge(uint32_t number) {
  answered = number;
  wake_senders();
}
