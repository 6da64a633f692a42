/* Waiting for signals that are blocked, so that none can end us with a file half made. */
#ifndef RECORDING_SUPERVISOR_SIGNALS_H
#define RECORDING_SUPERVISOR_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Blocks the signals in `watched`. A write of ours that fails then returns an error, too. */
void signals_block(const sigset_t *watched, sigset_t *original);

/* Sleeps until one of them comes and returns it; or returns 0 at `deadline`, by clock_now, or when
 * `descriptor`, which may be -1, can be read. */
int signals_wait(const sigset_t *watched, int descriptor, uint64_t deadline);

bool signal_is_ignored(int signal);

#endif
