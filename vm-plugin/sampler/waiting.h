/* Samples, for wall mode, a thread that waits in the kernel. It is not woken: the sampler thread
 * walks its stack from outside, once for each wait. */
#ifndef VM_PLUGIN_SAMPLER_WAITING_H
#define VM_PLUGIN_SAMPLER_WAITING_H

#include "vm-plugin/sampler/round.h"

/* Once in each sampler thread, after proc_open. */
void waiting_open(void);

/* Returns false, having done nothing, if the thread turns out to be running. */
bool waiting_sample(const struct round *round, struct thread *thread, uint64_t weight);

#endif
