/* The second trigger, for rates above the kernel's tick: a perf event on a thread's CPU clock. It
 * signals only when it finds the thread in user mode, so never during a call. Only for the sampler
 * thread, whose descriptors the program cannot touch. */
#pragma once

#include "protocol/base/clock.h"
#include "vm-plugin/sampler/thread.h"

/* The first signal comes after `first`, and stands for a whole period. With a random `first`, a
 * thread that runs for less than a period gets a sample in proportion. The handler then asks for
 * the period to be set. Returns false, with errno set, if the kernel refuses. */
bool perf_attach(struct thread *thread, uint64_t first, uint64_t period);

/* The kernel keeps a period exact, so the jitter comes from changing it now and then. */
void perf_set_period(struct thread *thread, uint64_t period, bool keeps_phase);
void perf_detach(struct thread *thread);

/* The shortest period that the kernel will not throttle. */
uint64_t perf_least_period(void);
