/* Gives each thread the triggers that the options call for, and keeps them right. A trigger is what
 * sends a thread our signal: trigger_timer.h, trigger_perf.h or trigger_thread.h.
 *
 * Every thread has a timer: from its start if it registers itself, else once the sampler thread
 * finds it. Where the rate is above the tick's, the sampler thread gives it a perf event as well,
 * at the next housekeeping, or at once if the thread is busy.
 *
 * Everything happens between triggers_open and triggers_close. Each function says which thread
 * calls it, and takes LOCK_THREADS itself. Arming a thread costs a few system calls. */
#pragma once

#include "vm-plugin/sampler/round.h"

/* Before the sampler thread starts, and on it as it ends. */
void triggers_open(const struct options *options, uint64_t period);
void triggers_close(void);

/* In a forked child, which often resets its handlers. Any signal but SIGURG would then kill it, so
 * none is sent before `until`. */
void triggers_after_fork(uint64_t until);

/* For one of the program's threads, which is then sampled from here on. `is_new` if it has just
 * begun. */
void triggers_register_caller(bool is_new);

/* For a new thread or process that has registered. If births.h says so, it waits here for its perf
 * event. */
void triggers_count_birth(void);

/* For a thread that makes another. A new thread has its maker's name, and exports must know if that
 * is the main thread's, which is the process's title. */
void triggers_announce_creator(void);

/* Says that under `vmscope run` the program's threads register as they begin. */
void triggers_expect_threads(void);
bool triggers_expects_threads(void);

/* For any thread: arms it again at once, after a change to its signal stack. */
void triggers_renew(struct thread *thread);

/* The rest is for the sampler thread: at each housekeeping it sets the period and then
 * updates each thread. It releases a thread that has ended, or needs no timer any more. */
void triggers_set_period(struct round *round);
void triggers_update(struct round *round, struct thread *thread);
void triggers_release(struct thread *thread);
