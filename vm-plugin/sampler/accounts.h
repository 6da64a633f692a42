/* Keeps the totals of time: how much CPU time the program used, how much of it the samples stand
 * for, and what we cost. Under LOCK_UPKEEP, except where it says otherwise. */
#pragma once

#include "protocol/stream/options.h"

/* They are opened before the sampler thread starts, and it closes them when it ends. */
void accounts_open(const struct options *options);
void accounts_close(void);

/* For the sampler thread, once it turns out that the process lasts. */
void accounts_measure_delivery(void);

/* Brings the totals of every stream up to date. */
void accounts_update(void);

/* These take the lock, if it is free. The first updates the totals of a process that is about to
 * end or exec, and is safe in a signal handler. The second leaves out the CPU time so far, which in
 * a new process went to starting the sampler. */
void accounts_settle(void);
void accounts_skip_start(void);

/* What we cost, the collector included, as a fraction of the program's CPU time, or of the wall
 * time if that is more, since the last call. */
double accounts_take_cost(void);

/* Without a lock. */
void accounts_add_trigger(enum trigger trigger);
void accounts_add_seen(uint64_t cpu);

/* For any thread, without a lock: a host has just spent so long on reporting code. */
void accounts_add_cost(uint64_t nanoseconds);
/* The same, measured on the thread's CPU clock, and so true however long. */
void accounts_add_cpu_cost(uint64_t nanoseconds);

/* For any thread, without a lock: begins or ends a viewer's work, which is neither sampled nor
 * counted as the program's. They nest. */
void accounts_exclude(bool begins);

void accounts_after_fork(void);

/* ---- Notes on why CPU time is in no sample, once there is enough of it to matter ---- */

enum unseen_cause {
  UNSEEN_BLOCKED,
  UNSEEN_BEFORE_FOUND,
  UNSEEN_SAMPLER_LATE,
  UNSEEN_BESIDE_RIVAL,
  UNSEEN_WITHOUT_STREAM,
  UNSEEN_UNARMED, /* which has a note of its own already */
  UNSEEN_CAUSES
};

/* Needs no lock. */
void unseen_blame(enum unseen_cause cause, uint64_t cpu);

/* Checks that the ticks that found a thread agree with its clock, but for chance. Needs no lock.
 */
void unseen_compare_ticks(uint64_t cpu, uint64_t ticks, uint64_t period);
