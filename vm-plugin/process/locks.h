/* The recorder's locks, in the order in which they may be taken. The signal handler takes none, and
 * fork takes all, so that a child inherits none held. */
#pragma once

#include <stdbool.h>

enum lock {
  LOCK_CONTROL, /* start, stop, clear, and calls into the analysis library */
  LOCK_UPKEEP,  /* the sampler thread's housekeeping, which calls the loader and the hosts */
  LOCK_HOSTS,   /* whatever a host shares between threads */
  LOCK_OUTPUT,  /* reports, and all that is kept to report again */
  LOCK_HISTORY, /* the local streams, and reading the ring that feeds them */
  LOCK_THREADS, /* the list of threads, and their timers */
  LOCK_COUNT
};

void lock(enum lock which);
bool try_lock(enum lock which);
void unlock(enum lock which);
