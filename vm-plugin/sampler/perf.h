/* The second trigger: a perf event on a thread's own CPU clock sends it the signal. The sampler
 * thread then need not get a CPU for every sample. It needs the right to count kernel time, or that
 * time would go unseen. Only for the sampler thread. */
#ifndef VM_PLUGIN_SAMPLER_PERF_H
#define VM_PLUGIN_SAMPLER_PERF_H

#include "vm-plugin/sampler/thread.h"

/* Returns false, with errno set, if the kernel refuses. */
bool perf_attach(struct thread *thread, uint64_t period, int signal);

/* The kernel keeps a period exact, so the jitter comes from changing it now and then. */
void perf_set_period(struct thread *thread, uint64_t period);
void perf_detach(struct thread *thread);

#endif
