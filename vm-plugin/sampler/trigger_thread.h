/* The third trigger, which only its name chooses: the sampler thread's own signal. It reaches any
 * rate with no privilege, but it can arrive during a system call; restart.h has the repairs.
 *
 * In CPU mode a thread is signalled only while it is runnable, so sleepers are left alone. Rounds
 * fall at random instants, which makes the samples fair, and each thread's CPU clock keeps them
 * honest: its `credit` is the CPU time that it has used less the weight of its samples. A thread
 * that is ahead is passed over, and one that falls behind gets a heavier sample. */
#pragma once

#include "vm-plugin/sampler/round.h"

/* For a thread that has used so much CPU time since the last poll. */
void request_in_cpu_mode(struct round *round, struct thread *thread, uint64_t used);

/* For a runnable thread. Returns false if the time is to go to its next sample. */
bool request_in_wall_mode(struct round *round, struct thread *thread, uint64_t weight);
