/* The time that a sample stands for. Safe in the signal handler.
 *
 * A sample from a timer or a perf event stands for that trigger's period. A perf event sees only
 * user mode, so beside it the timer's ticks that fell in the kernel are samples too, of a tick
 * each.
 *
 * The thread's exact clock keeps the sum true: once its samples are a few periods behind that clock
 * or ahead of it, the next ones weigh up to half more or less. What is left after that, and time in
 * which the signal was blocked, is written off and is in no sample. */
#pragma once

#include "vm-plugin/sampler/interruption.h"

/* Begins the thread's ledger at this reading of its CPU clock. */
void weight_begin(struct thread *thread, uint64_t cpu);

/* For each signal. Returns 0 if it is to be no sample. */
uint64_t weight_take(struct interruption *interruption);
