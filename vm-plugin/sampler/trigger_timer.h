/* The first trigger: the kernel's timer on a thread's CPU time. Safe in the signal handler.
 *
 * The kernel looks at it at each tick that finds the thread running, in user mode or in the kernel,
 * and raises its signal only as the thread goes back to user mode. So the signal is never pending
 * during a call, and comes at the call or instruction that the tick found.
 *
 * It runs on the clock that counts those ticks, and not on the exact one. A thread that runs for
 * less than a tick then has a sample in proportion, and is neither missed nor overweighted. */
#pragma once

#include "vm-plugin/sampler/thread.h"

#include <signal.h>

/* The time between two of the kernel's ticks: the shortest period that a timer can have. */
uint64_t timer_tick(void);

/* Under LOCK_THREADS. Returns false if the kernel refuses. */
bool timer_start(struct thread *thread, uint64_t period);
void timer_stop(struct thread *thread);

void timer_set_period(struct thread *thread, uint64_t period);

/* Sends no signal until timer_set_period. Returns the kernel's ticks since the last signal, or the
 * last such call, as a time. */
uint64_t timer_pause(struct thread *thread);

/* Whether the program has a repeating CPU timer, as profilers do, and several threads. Its signal
 * is for whichever thread takes it first. When it comes at the same tick as ours, the kernel
 * delivers ours, sees that our handler blocks theirs, and wakes another thread to take it. */
bool timer_has_rival(void);

bool timer_has_sent(const siginfo_t *information);

/* What the ticks since the last signal have found. */
struct ticks {
  uint64_t due;          /* the periods that have passed, as a time */
  uint64_t user, kernel; /* the ticks in each mode, as times */
  uint64_t longest;      /* the most that `user` can be, unless the signal was held up */
};

/* For the thread itself, at each of its timer's signals. */
struct ticks timer_take(struct thread *thread);
