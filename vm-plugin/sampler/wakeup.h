/* How the program's threads wake the sampler thread, to have their triggers updated or a forked
 * child's streams begun. Safe in a signal handler. Each wakeup has a number, and costs a system
 * call. */
#pragma once

#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/thread.h"

extern struct own_thread sampler_thread;

void wakeup_send(void);

static inline void wakeup_send_for(struct thread *thread) {
  thread->needs_update = true;
  wakeup_send();
}

/* Also waits for the work, for 50 ms at most, since that may need a lock that the caller holds. */
void wakeup_send_and_wait(void);

/* In a forked child: whether its samples have to wait for its streams to begin. */
void wakeup_expect_stream(bool is_expected);

/* Waits for that, from the handler. All such waits share one limit of 50 ms: the interrupted code
 * may hold a lock that the work needs, and the next signal can come before it has moved. */
void wakeup_wait_for_stream(void);

/* For a thread that can do without its perf event. It waits for 10 ms at most. */
void wakeup_wait_for_perf(void);

/* For a caller that our signal could kill if it went on sooner. It waits for 2 s at most. */
void wakeup_wait_for_safety(void);

/* For the sampler thread: the number of the latest wakeup if one is pending, else 0; and that it
 * has been dealt with. */
uint32_t wakeup_pending(void);
void wakeup_acknowledge(uint32_t number);
void wakeup_acknowledge_stream(void);
