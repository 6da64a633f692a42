/* Decides whether a new thread or process needs a perf event from its start.
 *
 * Most need only the timer, which costs far less. But a busy kernel hands over a CPU at a tick, so
 * a life that is shorter than a tick may always fall between two. The processes of a run add up how
 * much time their samples miss, and while that matters, the newborn get perf events.
 *
 * The counts are shared without a lock. A race can only move the decision by a few births. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* This process has used so much more CPU time, and can say of so much more where it went. */
void births_account(uint64_t cpu, uint64_t explained);

/* Counts one birth, and returns whether a timer of that period is likely to miss it. */
bool births_count(uint64_t period);

/* There was no perf event for it. The next births do not ask, and the profile gets a note. */
void births_give_up(void);
