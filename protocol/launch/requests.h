/* How a process of a run has a program sampled from outside, from its first instruction: just
 * before it starts the program, it asks `run` to put perf events on the calling thread, and waits.
 * The events are inherited, and begin to count at exec. recording/observer/responder.h is the other
 * side.
 *
 * Nothing here allocates or locks, so it may run between vfork and exec. It changes errno. */
#pragma once

#include "protocol/stream/launches.h"

#include <stdbool.h>

/* Returns whether the next program of this thread will be sampled. It takes a fraction of a
 * millisecond. If `run` has been killed or stopped, one caller waits for a second, and no other. */
bool requests_ask(struct requests *requests);

/* The inode of this process's pid namespace, or 0 if /proc does not show it. */
uint32_t requests_namespace(void);

/* For a word in shared memory: sleeps while it has that value, for `time` nanoseconds at most. */
void shared_word_wait(_Atomic uint32_t *word, uint32_t value, uint64_t time);

/* Adds one to it, and wakes all who wait. */
void shared_word_advance(_Atomic uint32_t *word);
