/* Our threads in someone else's process. They take no signals, share no descriptors, are not
 * sampled, and do not keep the process alive. Each is started and stopped by one caller at a time.
 */
#pragma once

#include "protocol/vmscope.h"

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

/* Start from {.name, .run}, in static memory. */
struct own_thread {
  const char *name; /* as ps shows it */
  void (*run)(void);
  bool polls;              /* it also waits in own_thread_poll, where stopping gives it EINTR */
  bool shares_descriptors; /* the exception: it calls code that uses the program's */

  bool has_own_descriptors; /* set before `run`; false where the system refuses that */
  _Atomic uint32_t must_end, has_ended;
  _Atomic uint32_t is_working; /* it may hold a lock, of ours or of any library's */
  _Atomic pid_t tid;           /* 0 while it does not run */
  pid_t last_tid;
  pthread_t handle;
  _Atomic pthread_t maker; /* the thread that is in pthread_create for it, or 0 */
};

/* Sets errno on failure: to EINVAL if the caller has chosen another pid namespace for its children,
 * after which the kernel allows it no new thread. */
vmscope_status own_thread_start(struct own_thread *thread);

/* Ends the thread's sleep and waits for it. An exit may come from a signal handler that interrupted
 * the holder of a lock, so then it waits only for so long. */
void own_thread_stop(struct own_thread *thread, bool is_exiting);

/* After own_thread_stop: waits the moment that the kernel needs to remove the thread. */
void own_thread_await_gone(const struct own_thread *thread);

/* For the thread itself: sleeps until that time. Returns false when it is to end. */
bool own_thread_sleep(struct own_thread *thread, uint64_t until);

/* For the thread itself, if it `polls`: as poll. */
int own_thread_poll(struct own_thread *thread, struct pollfd *watches, size_t count,
                    uint64_t timeout);

/* For the thread itself: ends it if all of the program's threads have ended, so that the process
 * does. `threads` is how many the process has. */
void own_thread_leave_if_alone(struct own_thread *thread, size_t threads);

bool own_threads_include(pid_t tid);

/* Waits until all of them sleep or poll, and so hold no lock, and keeps them there until the
 * release. Safe in a signal handler. Since that may have interrupted the holder of a lock, or may
 * jump away, neither side waits for more than 2 s. */
void own_threads_hold(void);
void own_threads_release(void);

/* For an override of pthread_create: whether this call is for one of them. Its start routine cannot
 * tell, since a sanitizer may have put its own in between. */
bool own_thread_is_being_made(void);

/* In a forked child, which has none of them. */
void own_threads_after_fork(void);

/* In a child of `clone`, glibc still takes the parent's id for the first thread's, and tells the
 * owners of locks by it. So none of ours may run under that id. */
void own_threads_avoid(pid_t tid);

/* Whether the program itself has, or may have, more than one thread. */
bool program_has_threads(void);
