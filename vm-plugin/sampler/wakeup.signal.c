#include "vm-plugin/sampler/wakeup.h"

#include "protocol/base/clock.h"
#include "vm-plugin/sampler/handler.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_WAIT (50 * MILLISECOND)

struct own_thread sampler_thread;
/* wakeup_send counts up the first; wakeup_acknowledge sets the second, a futex that senders wait
 * on. */
static _Atomic uint32_t sent, answered;

/* A thread that is just about to sleep misses this, and finds the wakeup when it next wakes. */
static void wake(void) { syscall(SYS_futex, &sampler_thread.must_end, FUTEX_WAKE_PRIVATE, 1); }

void wakeup_send(void) {
  sent++;
  wake();
}

void wakeup_send_and_wait(void) {
  uint32_t number = ++sent;
  uint64_t end = clock_now() + LONGEST_WAIT;
  for (uint32_t seen; (int32_t)((seen = answered) - number) < 0;) {
    if (!handler_state.is_sampling || clock_now() > end) return;
    wake();
    syscall(SYS_futex, &answered, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){0, MILLISECOND});
  }
}

uint32_t wakeup_pending(void) { return sent == answered ? 0 : sent; }

void wakeup_acknowledge(uint32_t number) {
  answered = number;
  syscall(SYS_futex, &answered, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
