#include "vm-plugin/sampler/trigger_perf.h"

#include "protocol/base/sandbox.h"
#include "vm-plugin/sampler/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Descriptors that are left for the sampler thread's other work, and for threads that are busy. */
enum { SPARED = 16, SPARED_FOR_BUSY = 128 };

static int open_event(const struct thread *thread, uint64_t period) {
  struct perf_event_attr attributes = {.size = sizeof attributes,
                                       .type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_TASK_CLOCK,
                                       .sample_period = period,
                                       .disabled = 1,
                                       .exclude_kernel = 1,
                                       .exclude_hv = 1,
                                       .wakeup_events = 1};
  int event =
      (int)SANDBOX_CALL(perf_event_open, &attributes, thread->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
  struct rlimit limit;
  if (event < 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
      (rlim_t)event + (thread->is_busy ? SPARED : SPARED_FOR_BUSY) < limit.rlim_cur)
    return event;
  close(event);
  errno = EMFILE;
  return -1;
}

bool perf_attach(struct thread *thread, uint64_t first, uint64_t period) {
  perf_detach(thread);
  int event = open_event(thread, first);
  if (event < 0) return false;
  thread->perf_event = event;
  thread->perf_signal = thread->signal;
  thread->perf_first = period;
  thread->perf_period = first;
  struct f_owner_ex owner = {F_OWNER_TID, thread->tid};
  if (fcntl(event, F_SETOWN_EX, &owner) != 0 || fcntl(event, F_SETSIG, thread->perf_signal) != 0 ||
      fcntl(event, F_SETFL, O_ASYNC) != 0 || ioctl(event, PERF_EVENT_IOC_ENABLE, 0) != 0) {
    int error = errno;
    perf_detach(thread);
    errno = error;
    return false;
  }
  return true;
}

/* That begins the count again. The time since the last signal goes to the next one, which with
 * `keeps_phase` comes so much the sooner. */
void perf_set_period(struct thread *thread, uint64_t period, bool keeps_phase) {
  uint64_t cpu = clock_read(thread_clock(thread->tid)), heard = thread->perf_heard;
  uint64_t present = thread->perf_period; /* 0 if a new thread has just taken over its id */
  if (!present) return;
  uint64_t passed = cpu > heard ? (cpu - heard) % present : 0;
  if (keeps_phase) period -= passed < period / 2 ? passed : period / 2;
  if (ioctl(thread->perf_event, PERF_EVENT_IOC_PERIOD, &period) != 0) return;
  thread->ledger.carried += passed;
  thread->perf_period = period;
}

void perf_detach(struct thread *thread) {
  if (thread->perf_event < 0) return;
  close(thread->perf_event);
  thread->perf_event = -1;
  thread->perf_period = 0;
}

/* The limit holds for each tick, and the jitter makes some periods a quarter shorter. */
uint64_t perf_least_period(void) {
  uint64_t rate = proc_read_number("/proc/sys/kernel/perf_event_max_sample_rate");
  return rate ? 2 * SECOND / rate : 0;
}
