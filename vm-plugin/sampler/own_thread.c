#include "vm-plugin/sampler/own_thread.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "vm-plugin/sampler/proc.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_SIZE = 2 << 20, SECONDS_TO_END = 2 };

static pthread_t thread;
static pid_t tid;
static _Atomic uint32_t must_end;
static void (*body)(void);

/* glibc calls exit when the last thread that it counts ends. That must be one of the program's,
 * since exit flushes files that our descriptor table does not have; so ours is left out of the
 * count, which glibc exports for debuggers. Without it we share the program's descriptors. */
static _Atomic unsigned *threads_counted;

__attribute__((constructor(101))) static void find_count(void) {
  threads_counted = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
  if (!threads_counted) dlerror();
}

/* A short slice lets a waking thread run at once, without any privilege. From Linux 6.12 on. */
static void ask_to_wake_promptly(void) {
  prctl(PR_SET_TIMERSLACK, 1);
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
  } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                  .slice = 100 * MICROSECOND};
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *thread_main(void *unused) {
  tid = gettid();
  prctl(PR_SET_NAME, "vmscope");
  proc_open(threads_counted != NULL);
  ask_to_wake_promptly();
  body();
  while (own_thread_sleep(UINT64_MAX)) { /* it may only end once it is counted again */
  }
  return unused;
}

vmscope_status own_thread_start(void (*run)(void)) {
  body = run;
  must_end = false;
  pthread_attr_t attributes;
  sigset_t all;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  int error = pthread_attr_setsigmask_np(&attributes, &all);
  if (!error) error = pthread_create(&thread, &attributes, thread_main, NULL);
  pthread_attr_destroy(&attributes);
  if (error)
    return error_set(VMSCOPE_SYSTEM, "cannot start the sampler thread: %s", strerror(error));
  if (threads_counted) --*threads_counted;
  return VMSCOPE_OK;
}

void own_thread_stop(bool is_exiting) {
  /* In an exit that the last thread's end began, the count is 0 and must not get there again. */
  if (threads_counted) *threads_counted += is_exiting ? 2 : 1;
  must_end = true;
  syscall(SYS_futex, &must_end, FUTEX_WAKE_PRIVATE, 1);
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += SECONDS_TO_END;
  pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, is_exiting ? &deadline : NULL);
}

void own_thread_await_gone(void) {
  for (int tries = 0; tries < 1000 && tgkill(getpid(), tid, 0) == 0; tries++) usleep(20);
}

bool program_has_threads(void) { return !threads_counted || *threads_counted > 1; }

bool own_thread_sleep(uint64_t until) {
  struct timespec deadline = {(time_t)(until / SECOND), (long)(until % SECOND)};
  syscall(SYS_futex, &must_end, FUTEX_WAIT_BITSET_PRIVATE, false,
          until == UINT64_MAX ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
  return !must_end;
}

void own_thread_leave_if_alone(void) {
  struct thread *first = thread_find(getpid());
  if (proc_thread_count() != 2 || !first || proc_state(first) != 'Z') return;
  if (!threads_counted) pthread_exit(NULL);
  syscall(SYS_exit, 0);
}
