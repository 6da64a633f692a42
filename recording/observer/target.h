/* A target is one process that we watch from outside. This turns its events into the stream that a
 * recorder inside it would have sent. The stream begins only with its first sample, or with
 * target_begin. */
#pragma once

#include "recording/collector/store.h"
#include "recording/observer/address_space.h"
#include "recording/observer/events.h"
#include "recording/observer/snippets.h"
#include "recording/observer/stack_copy.h"

/* What all targets share. */
struct observation {
  struct store store;
  uint64_t rate, period; /* samples a second as asked for, and mean nanoseconds to a sample */
  struct map files;      /* of the address spaces */
  struct buffer record;  /* being written */
  vmscope_status status; /* the first failure, after which nothing is sent */
  bool is_of_run;        /* most programs then have a recorder, and are left to it */
  bool has_begun;        /* some stream has */
  bool misses_kernel;
};

/* Whose samples count for a process. */
enum owner {
  OWNER_OBSERVER,
  OWNER_UNKNOWN, /* a child of one of ours, in which the loader may yet load the recorder */
  OWNER_RECORDER /* or nobody, and then a note says why */
};

struct target {
  struct observation *observation;
  pid_t pid, parent;
  uint64_t began, cpu_before;
  bool has_gone; /* set by the observer */
  enum owner owner;
  bool awaits_program; /* under `run`: from exec until the first mapping */
  struct totals totals;
  struct address_space space;
  struct watched_pages pages;
  struct known_code known;
  bool is_memory_forbidden; /* a read has shown that */
  uint64_t cuts;            /* samples whose stacks are not whole */
  bool has_noted_cuts, has_noted_memory, has_sought_stdio;
  uint64_t stdio_list; /* the address of glibc's list of open FILEs, or 0 */
  struct map threads;  /* by tid */
  void *stream;        /* NULL until it has begun */
  struct code_maps *code_maps;
  uint64_t last_code_id;
  bool may_have_new_dump;
};

/* These give NULL when out of memory. The first is for a process that was there before us, and the
 * second for one that `parent` has just made, from its thread `tid`. */
struct target *target_find(struct observation *observation, pid_t pid, uint64_t time);
struct target *target_fork(const struct target *parent, pid_t tid, pid_t pid, uint64_t time);

/* Does nothing unless the observer is its owner. */
void target_begin(struct target *target);

/* Takes any event of its own, except the fork of a process and PERF_RECORD_LOST. */
void target_add(struct target *target, const struct event *event);

/* Reports its new code and its totals. */
void target_poll(struct target *target);

/* Ends its stream and frees it. */
void target_end(struct target *target);

/* The CPU time that a process has used, or 0 if it has gone. */
uint64_t read_cpu(pid_t pid);
