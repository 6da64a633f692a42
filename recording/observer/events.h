/* Perf events on the CPU clocks of some threads, and of every thread and process that those start.
 *
 * The kernel writes to a small ring for each CPU. A thread of ours empties those, so that nothing
 * is lost while the owner is busy reading symbols. events_watch may run beside events_read. */
#pragma once

#include "protocol/vmscope.h"
#include "recording/observer/perf_registers.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/types.h>

struct events;

/* A record of the kernel's, with what all kinds have. */
struct event {
  struct perf_event_header header;
  uint32_t pid, tid;
  uint64_t time;
  uint64_t weight;    /* the nanoseconds that a sample stands for */
  struct cursor body; /* for a sample, from its chain of frame pointers on */
};

/* Returns whether the samples of that process go into the profile. */
typedef bool event_visitor(void *context, const struct event *event);

/* Samples come about every `period` nanoseconds. Fails with the cause if process `pid` may not be
 * watched. It watches nothing yet. With `from_exec`, nothing is told of a process until it calls
 * exec. */
vmscope_status events_create(pid_t pid, uint64_t period, bool from_exec, struct events **result);
void events_destroy(struct events *events);

/* Whether time in the kernel is sampled too. */
bool events_see_kernel(const struct events *events);

/* VMSCOPE_NOT_FOUND if the thread has ended. One that is watched twice, since it also inherited the
 * events, still gives its samples once. */
vmscope_status events_watch(struct events *events, pid_t tid);

/* Visits what has happened so far in time order. After `is_last` nothing more happens. */
vmscope_status events_read(struct events *events, bool is_last, event_visitor *visit,
                           void *context);
