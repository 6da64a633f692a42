/* The threads of one process, and the names that they had over time. A thread has a row for each
 * name under which it was sampled. process.h has the conventions.
 *
 * A new thread has its creator's name until it sets its own. So the samples of its startup, the
 * first 10 ms of their weights, share one row with the last name that it had in that time. */
#pragma once

#include "analysis/profile/process.h"

/* Start from {process}. */
struct thread_set {
  struct recorded_process *process;
  struct map by_tid; /* the latest thread to have each */
  struct map titles; /* the hashes of all names that the main thread has had */
};

bool threads_add(struct thread_set *threads, const struct record *record);

/* The row of the sample's thread under the name that it had then. Call it once for each sample. */
uint32_t thread_row(struct thread_set *threads, const struct record_sample *sample);

/* Returns how many names are left. */
size_t threads_forget(struct thread_set *threads, uint64_t time);
void threads_carry_over(struct thread_set *threads);
void threads_free(struct thread_set *threads);
