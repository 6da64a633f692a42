/* The observer profiles a tree of processes that have no vmscope inside, through perf events and
 * whatever code maps they write. It stops none of them, and changes nothing in them. Not
 * thread-safe.
 *
 * It is driven as the collector is: observer_poll whenever observer_due has come, and at the end
 * observer_finish. After a failure only observer_destroy is left to call. */
#pragma once

#include "analysis/profile/builder.h"
#include "recording/collector/collector.h"

#include <sys/types.h>

struct observer;

/* Samples process `pid` with its descendants, present and future. If `window` is not 0, only that
 * many nanoseconds are kept, in memory, and written by observer_finish.
 *
 * Sampling is on when it returns. A refusal names the setting that stands in the way. `builder`
 * stays the caller's, and must outlive the observer. It needs a descriptor for each thread on each
 * CPU. */
vmscope_status observer_create(struct builder *builder, pid_t pid, uint64_t rate, uint64_t window,
                               struct observer **result);

/* For `run`: samples the programs for which `collector` is asked, and those of their descendants
 * that have no recorder. Until the first request it uses no perf event and is never due; that one
 * sends us a SIGCHLD. Committing and finishing `builder`, and the cost, are left to the collector,
 * which must outlive it. */
vmscope_status observer_create_for_run(struct builder *builder, struct collector *collector,
                                       uint64_t rate, uint64_t window, struct observer **result);

/* Whether it has given the builder any process. */
bool observer_has_heard(const struct observer *observer);

uint64_t observer_due(const struct observer *observer);
vmscope_status observer_poll(struct observer *observer);

/* Whether all the processes have gone. */
bool observer_has_ended(const struct observer *observer);

/* Call it after builder_rotate, so that each file has only its own part of our cost. */
void observer_begin_file(struct observer *observer);

/* Ends the sampling, and finishes the builder. */
vmscope_status observer_finish(struct observer *observer);

/* Accepts NULL. */
void observer_destroy(struct observer *observer);
