/* Waiting for signals that are blocked, so that none can end us with a file half made. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Blocks `signals`, which end in 0, and makes the set `watched` of them. Also blocks SIGPIPE and
 * SIGXFSZ, so that a write of ours fails with an error. `original` may be NULL. */
void signals_block(const int *signals, sigset_t *watched, sigset_t *original);

/* Sleeps until one of `watched` comes and returns it; or returns 0 at `deadline`, by clock_now, or
 * when `descriptor`, which may be -1, can be read. */
int signals_wait(const sigset_t *watched, int descriptor, uint64_t deadline);

/* Whether it asks us to finish. Under nohup SIGHUP does not, nor with `ignores_keyboard` do SIGINT
 * and SIGQUIT. */
bool signal_means_end(int signal, bool ignores_keyboard);
