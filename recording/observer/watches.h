/* The open perf events, their periods, and which of their samples count.
 *
 * A watch is the events that are opened on one thread, one for each CPU. The threads and processes
 * that it starts inherit copies of them.
 *
 * Samples at a fixed period fall in step with work that repeats at about that period. So an event
 * in use is given a new, random period now and then. The kernel cannot do that to a copy. A thread
 * that stays busy on copies therefore gets a private watch, and its copies' samples are dropped.
 *
 * watches_add may run beside the other calls, which all belong to one thread. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct watches;

/* It begins a sample and ends every other record. */
struct stamp {
  uint32_t pid, tid;
  uint64_t time;
  uint64_t id;        /* of the event that we opened */
  uint64_t stream_id; /* of the copy, or else the same */
};

/* `rings` has a descriptor for each CPU, and must outlast the result. NULL when out of memory. */
struct watches *watches_create(const struct perf_event_attr *attributes, const int *rings,
                               int cpu_count);
void watches_destroy(struct watches *watches);

/* Returns 0 or an errno. */
int watches_add(struct watches *watches, pid_t tid);

/* The nanoseconds that a sample stands for, or 0 if other samples cover its time. `period` is the
 * one that the sample names. Samples must come in time order. */
uint64_t watches_weigh(struct watches *watches, const struct stamp *stamp, uint64_t period);

/* That sample went into the profile. Only events and threads with such samples are varied. */
void watches_count_use(struct watches *watches, const struct stamp *stamp);

/* A thread with this id has begun or ended. */
void watches_forget_thread(struct watches *watches, uint32_t tid);

/* These go around each reading of the rings. The first finds the events whose threads have all
 * ended. The second closes them, and varies the others. */
void watches_before_reading(struct watches *watches);
void watches_after_reading(struct watches *watches);

/* Ends all sampling. The samples that are left in the rings can still be weighed. */
void watches_stop(struct watches *watches);
