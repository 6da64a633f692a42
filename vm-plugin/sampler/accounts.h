/* Keeps the totals of time: how much CPU time the program used, how much of it the samples stand
 * for, and what we cost. Under LOCK_UPKEEP, except where it says otherwise. */
#ifndef VM_PLUGIN_SAMPLER_ACCOUNTS_H
#define VM_PLUGIN_SAMPLER_ACCOUNTS_H

#include "protocol/stream/options.h"

/* They are opened before the sampler thread starts, and it closes them when it ends. */
void accounts_open(const struct options *options);
void accounts_close(void);

/* For the sampler thread, once it turns out that the process lasts. */
void accounts_measure_delivery(void);

/* Brings the totals of every stream up to date. */
void accounts_update(void);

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
void accounts_excuse(bool begins);

void accounts_after_fork(void);

#endif
