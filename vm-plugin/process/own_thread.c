#include "vm-plugin/process/own_thread.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/base/shared_word.h"
#include "vm-plugin/machine/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_SIZE = 2 << 20, OWN_THREADS_MOST = 8 };
#define TIME_TO_END (2 * SECOND)
#define LONGEST_HOLD (2 * SECOND)
#define HOLD_CHECK (200 * MICROSECOND)

static struct own_thread *_Atomic known[OWN_THREADS_MOST]; /* all that have ever run */

/* glibc calls exit when the last thread that it counts ends. That must be one of the program's,
 * since exit flushes files that our descriptor table does not have; so ours are left out of the
 * count, which glibc exports for debuggers. Without it we share the program's descriptors. */
static _Atomic unsigned *threads_counted;

__attribute__((constructor(101))) static void find_count(void) {
  threads_counted = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
  if (!threads_counted) dlerror();
}

static pid_t avoided;

void own_threads_avoid(pid_t tid) { avoided = tid; }

static void remember(struct own_thread *thread) {
  for (size_t i = 0; i < OWN_THREADS_MOST; i++) {
    struct own_thread *there = NULL;
    if (atomic_compare_exchange_strong(&known[i], &there, thread) || there == thread) return;
  }
}

static _Atomic uint32_t holders;
static _Atomic uint64_t hold_ends;

void own_threads_hold(void) {
  uint64_t end = clock_now() + LONGEST_HOLD;
  hold_ends = end;
  holders++;
  for (size_t i = 0; i < OWN_THREADS_MOST && known[i]; i++)
    while (known[i]->tid && known[i]->is_working && clock_now() < end)
      shared_word_wait(&known[i]->is_working, true, HOLD_CHECK);
  hold_ends = clock_now() + LONGEST_HOLD;
}

void own_threads_release(void) { holders--; }

/* Each side sets its own word before it reads the other's, so one of them always gives way. */
static void begin_work(struct own_thread *thread) {
  for (thread->is_working = true; holders && clock_now() < hold_ends; thread->is_working = true) {
    thread->is_working = false;
    shared_word_wait(&holders, holders, HOLD_CHECK);
  }
}

static void *thread_main(void *argument) {
  struct own_thread *thread = argument;
  thread->tid = thread->last_tid = gettid();
  begin_work(thread);
  machine_reset_floats();
  syscall(SYS_prctl, PR_SET_NAME, thread->name); /* prctl's override may not be ready */
  thread->has_own_descriptors = !thread->shares_descriptors && threads_counted &&
                                SANDBOX_CALL(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0;
  if (thread->tid != avoided) thread->run();
  while (own_thread_sleep(thread, UINT64_MAX)) { /* it may only end once it is counted again */
  }
  thread->has_ended = true;
  syscall(SYS_futex, &thread->has_ended, FUTEX_WAKE_PRIVATE, 1);
  return NULL;
}

static vmscope_status create(struct own_thread *thread) {
  remember(thread);
  thread->must_end = thread->has_ended = false;
  pthread_attr_t attributes;
  sigset_t all, before;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  /* Not as an attribute: a sanitizer gives the new thread its maker's mask, whatever that says. */
  pthread_sigmask(SIG_BLOCK, &all, &before);
  thread->maker = pthread_self();
  int error = pthread_create(&thread->handle, &attributes, thread_main, thread);
  thread->maker = 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (error) {
    error_describe("cannot start the thread %s: %s", thread->name,
                   error == EINVAL ? "the process has chosen another pid namespace for its children"
                                   : strerror(error));
    errno = error;
    return VMSCOPE_SYSTEM;
  }
  if (threads_counted) --*threads_counted;
  return VMSCOPE_OK;
}

vmscope_status own_thread_start(struct own_thread *thread) {
  vmscope_status status = create(thread);
  while (!status && avoided && !thread->tid) sched_yield();
  if (status || !avoided || thread->tid != avoided) return status;
  own_thread_stop(thread, false);
  return create(thread);
}

/* No descriptor of ours could wake the thread, and every signal is the program's, but for the one
 * that glibc keeps for changes of user. Its handler ignores one that was queued. */
static void interrupt(const struct own_thread *thread) {
  enum { SIGNAL_OF_SETUID = __SIGRTMIN + 1 };
  siginfo_t information = {.si_signo = SIGNAL_OF_SETUID, .si_code = SI_QUEUE};
  pid_t tid = thread->tid;
  if (tid) syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, SIGNAL_OF_SETUID, &information);
}

__attribute__((weak, visibility("default"))) void __lsan_disable(void);

void own_thread_stop(struct own_thread *thread, bool is_exiting) {
  /* In an exit that the last thread's end began, the count is 0 and must not get there again. */
  if (threads_counted) *threads_counted += is_exiting ? 2 : 1;
  thread->must_end = true;
  syscall(SYS_futex, &thread->must_end, FUTEX_WAKE_PRIVATE, 1);
  uint64_t end = is_exiting ? clock_now() + TIME_TO_END : UINT64_MAX;
  while (!thread->has_ended && clock_now() < end) {
    if (thread->polls) interrupt(thread); /* again and again: it may come just before the poll */
    struct timespec wait = timespec_of(5 * MILLISECOND);
    syscall(SYS_futex, &thread->has_ended, FUTEX_WAIT_PRIVATE, false, &wait);
  }
  /* A sanitizer does not see a join that has a time limit, and would report the thread as lost. */
  if (thread->has_ended) pthread_join(thread->handle, NULL);
  /* A leak checker stops every thread at the exit, and complains of one that goes meanwhile. */
  if (thread->has_ended && is_exiting && __lsan_disable) own_thread_await_gone(thread);
  thread->tid = 0;
}

void own_thread_await_gone(const struct own_thread *thread) {
  for (int tries = 0; tries < 1000 && tgkill(getpid(), thread->last_tid, 0) == 0; tries++)
    usleep(20);
}

bool own_thread_sleep(struct own_thread *thread, uint64_t until) {
  struct timespec deadline = timespec_of(until);
  thread->is_working = false;
  syscall(SYS_futex, &thread->must_end, FUTEX_WAIT_BITSET_PRIVATE, false,
          until == UINT64_MAX ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
  begin_work(thread);
  return !thread->must_end;
}

int own_thread_poll(struct own_thread *thread, struct pollfd *watches, size_t count,
                    uint64_t timeout) {
  thread->is_working = false;
  int ready = poll(watches, count, (int)(timeout / MILLISECOND)), saved_errno = errno;
  begin_work(thread);
  errno = saved_errno;
  return ready;
}

void own_thread_leave_if_alone(struct own_thread *thread, size_t threads) {
  size_t ours = 0;
  for (size_t i = 0; i < OWN_THREADS_MOST && known[i]; i++) ours += known[i]->tid != 0;
  struct process_facts facts;
  if (threads != ours + 1 || !process_facts_read(0, &facts) || facts.state != 'Z') return;
  thread->tid = 0;
  thread->has_ended = true;
  if (!threads_counted) pthread_exit(NULL);
  syscall(SYS_exit, 0);
}

bool own_threads_include(pid_t tid) {
  for (size_t i = 0; i < OWN_THREADS_MOST && known[i]; i++)
    if (known[i]->tid == tid) return true;
  return false;
}

bool own_thread_is_being_made(void) {
  for (size_t i = 0; i < OWN_THREADS_MOST && known[i]; i++)
    if (known[i]->maker == pthread_self()) return true;
  return false;
}

void own_threads_after_fork(void) {
  holders = 0;
  for (size_t i = 0; i < OWN_THREADS_MOST && known[i]; i++) known[i]->tid = 0;
}

bool program_has_threads(void) { return !threads_counted || *threads_counted > 1; }
