/* Says why CPU time is in no sample, once there is enough of it to matter. Under LOCK_UPKEEP. */
#ifndef VM_PLUGIN_SAMPLER_UNSEEN_H
#define VM_PLUGIN_SAMPLER_UNSEEN_H

#include <stdint.h>

enum unseen_cause {
  UNSEEN_BLOCKED,
  UNSEEN_BEFORE_FOUND,
  UNSEEN_SAMPLER_LATE,
  UNSEEN_UNARMED, /* which has a note of its own already */
  UNSEEN_CAUSES
};

/* The program has used so much more CPU time, and the samples stand for so much more. `period` is
 * that of the timers, or 0 if there are none. */
void unseen_add(uint64_t cpu, uint64_t seen, uint64_t period);

/* Needs no lock. */
void unseen_blame(enum unseen_cause cause, uint64_t cpu);

/* Checks that the ticks that found a thread agree with its clock, but for chance. Needs no lock.
 */
void unseen_compare_ticks(uint64_t cpu, uint64_t ticks, uint64_t period);

void unseen_after_fork(void);

#endif
