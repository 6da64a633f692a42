#include "vm-plugin/sampler/perf.h"

#include "protocol/base/clock.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool perf_attach(struct thread *thread, uint64_t period, int signal) {
  struct perf_event_attr attributes = {.size = sizeof attributes,
                                       .type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_TASK_CLOCK,
                                       .sample_period = period,
                                       .disabled = 1,
                                       .wakeup_events = 1};
  int event =
      (int)syscall(SYS_perf_event_open, &attributes, thread->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
  if (event < 0) return false;
  thread->perf_event = event;
  thread->perf_cpu = clock_read(thread_clock(thread->tid));
  thread->perf_period = period;
  struct f_owner_ex owner = {F_OWNER_TID, thread->tid};
  if (fcntl(event, F_SETOWN_EX, &owner) == 0 && fcntl(event, F_SETSIG, signal) == 0 &&
      fcntl(event, F_SETFL, O_ASYNC) == 0 && ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0)
    return true;
  perf_detach(thread);
  return false;
}

void perf_set_period(struct thread *thread, uint64_t period) {
  if (ioctl(thread->perf_event, PERF_EVENT_IOC_PERIOD, &period) == 0) thread->perf_period = period;
}

void perf_detach(struct thread *thread) {
  if (thread->perf_event < 0) return;
  close(thread->perf_event);
  thread->perf_event = -1;
  thread->perf_period = 0;
}
