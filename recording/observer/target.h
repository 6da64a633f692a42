/* One process that we watch from outside: turns its events into the stream that a recorder inside
 * it would have sent. The stream begins only with its first sample, or with subject_begin. */
#ifndef RECORDING_OBSERVER_TARGET_H
#define RECORDING_OBSERVER_TARGET_H

#include "recording/collector/store.h"
#include "recording/observer/events.h"
#include "recording/observer/process_memory.h"

/* What all subjects share. */
struct observation {
  struct builder *builder;
  struct recent recent; /* with a window, streams go here and not to the builder */
  uint64_t rate, period;
  struct map files;
  struct buffer record;
  vmscope_status status; /* the first failure, after which nothing is sent */
};

struct subject {
  struct observation *observation;
  pid_t pid, parent;
  uint64_t began, cpu_before;
  bool has_gone; /* for the owner */
  struct totals totals;
  struct address_space space;
  struct process_memory memory;
  struct map threads; /* by tid */
  void *stream;       /* NULL until it has begun */
  struct code_maps *code_maps;
  uint64_t last_code_id;
  bool may_have_new_dump;
};

/* These give NULL when out of memory. The first is for a process that was there before us, and the
 * second for one that `parent` has just made, from its thread `tid`. */
struct subject *subject_find(struct observation *observation, pid_t pid, uint64_t time);
struct subject *subject_fork(const struct subject *parent, pid_t tid, pid_t pid, uint64_t time);

void subject_begin(struct subject *subject);

/* Takes any event of its own but the making of a process, and a loss. */
void subject_add(struct subject *subject, const struct event *event);

/* Reports its new code and its totals. */
void subject_poll(struct subject *subject);

/* Ends its stream and frees it. */
void subject_end(struct subject *subject);

#endif
