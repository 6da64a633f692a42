/* Gives each thread the triggers that the options call for, and keeps them right.
 *
 * Every thread has a timer, from its start if it can say so itself. Where the rate is above the
 * tick's, the sampler thread gives it a perf event as well: at its next chores, or at once if the
 * thread is busy. */
#ifndef VM_PLUGIN_SAMPLER_TRIGGERS_H
#define VM_PLUGIN_SAMPLER_TRIGGERS_H

#include "vm-plugin/sampler/round.h"

/* Before the sampler thread starts, and on it as it ends. */
void arming_open(const struct options *options, uint64_t period);
void arming_close(void);

/* In a forked child, which often resets its handlers. Any signal but SIGURG would then kill it, so
 * none is sent before `until`. */
void arming_after_fork(uint64_t until);

/* For one of the program's threads, which is then sampled from here on. `is_new` if it has just
 * begun. */
void arming_enlist_caller(bool is_new);

/* For a thread that makes another. A new thread has its maker's name, and exports must know if that
 * is the main thread's, which is the process's title. */
void arming_announce_maker(void);

/* Tells that under `vmscope run` the program's threads enlist as they begin. */
void arming_expect_threads(void);
bool arming_expects_threads(void);

/* For any thread: arms it again at once, after a change to its signal stack. */
void arming_renew(struct thread *thread);

/* The rest is for the sampler thread: once for each of its chores, and for each thread then. */
void arming_follow(struct round *round);
void arming_tend(struct round *round, struct thread *thread);
void arming_release(struct thread *thread);

#endif
