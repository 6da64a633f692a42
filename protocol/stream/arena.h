/* The shared memory through which a tree of processes records for one collector.
 *
 * The collector makes a sparse, sealed memfd of ARENA_SIZE bytes and names it, as a path under
 * /proc, in ARENA_VARIABLE, or sends it through a socket to attach. It starts with `struct arena`;
 * slot N's ring lies at arena_ring_offset. A recorder maps the start and closes the descriptor at
 * once. It reaches a ring by duplicating that mapping, so a forked child needs no descriptor,
 * environment or right to open anything. A program to which that path is closed, as in a container,
 * inherits a descriptor from the process that starts it, which asks the collector for one.
 *
 * The collector holds a POSIX lock on the file. The kernel names the holder of a lock only to those
 * who have a pid for it, so a recorder can tell whether it is in the collector's pid namespace.
 *
 * Each process claims a slot of its own, so one that dies in the middle of a record holds up no
 * other. exec claims a new one under the same pid. Only the collector frees a slot: once its
 * process has gone and its ring is read, it zeroes the ring and the slot, `state` last.
 */
#pragma once

#include "protocol/stream/frame_tables.h"
#include "protocol/stream/launches.h"
#include "protocol/stream/questions.h"
#include "protocol/stream/ring.h"

#include <sys/stat.h>

#define ARENA_VARIABLE "VMSCOPE_ARENA"
#define ARENA_NAME "vmscope"                     /* of its memfd */
#define ARENA_MAGIC UINT64_C(0x38616e6572617376) /* changes with this layout or any record's */

enum {
  ARENA_SLOTS = 1024,
  ARENA_RING_SPACE = 4 << 20,
  ARENA_HEADER_SPACE = 1 << 20,
  ARENA_OPTIONS_SIZE = 4096,
  ARENA_NOTES = 8,
  ARENA_NOTE_SIZE = 512
};
#define ARENA_SIZE (ARENA_HEADER_SPACE + (uint64_t)ARENA_SLOTS * ARENA_RING_SPACE)

enum slot_state { SLOT_FREE, SLOT_CLAIMED, SLOT_OPEN /* `pid` is set and the ring is in use */ };

/* A `struct totals` that one side updates while the other reads. */
struct live_totals {
  _Atomic uint64_t rate, mode, triggers, taken, lost, lost_records, discarded, elapsed, cpu, seen,
      cost;
};

static inline struct totals live_totals_read(const struct live_totals *live) {
  return (struct totals){live->rate, live->mode,         live->triggers,  live->taken,
                         live->lost, live->lost_records, live->discarded, live->elapsed,
                         live->cpu,  live->seen,         live->cost};
}

struct arena_slot {
  _Atomic uint32_t state;
  _Atomic uint32_t pid; /* in the collector's namespace */
  /* Kept here, not sent, so that they survive a full ring and a kill. The collector turns them into
   * RECORD_TOTALS. */
  struct live_totals totals;
  struct ring_positions positions;
};

/* vm-plugin/sampler/births.h. */
struct births {
  _Atomic uint64_t count, cpu, explained; /* of the latest births */
  _Atomic uint32_t verdict;               /* on those */
  _Atomic uint32_t have_lacked_perf;      /* at any time when they needed it */
};

struct arena {
  uint64_t magic;
  uint32_t collector_pid;           /* recorders stop when it has gone */
  uint32_t collector_in_proc;       /* the name of its folder in its /proc */
  uint32_t ring_capacity;           /* a power of two from RING_LEAST_CAPACITY to the ring space */
  uint32_t listens;                 /* under `run`: every process waits for clients */
  uint32_t publishes;               /* under `run`: as from publishing_parse */
  uint32_t is_optional;             /* under `run`: a process begins its stream only at `start` */
  _Atomic uint32_t paused;          /* do not sample; under `run`, until the program starts it */
  _Atomic uint32_t is_loaded;       /* under `run`: a first process is ready */
  _Atomic uint32_t finished;        /* the collector reads no more: recorders stop */
  _Atomic uint32_t slots_used;      /* no slot from this one on was ever claimed */
  _Atomic uint32_t turned_away;     /* processes that found no free slot */
  _Atomic uint32_t unidentified;    /* processes in other namespaces that got no pid of ours */
  _Atomic uint64_t collector_cost;  /* the collector's CPU time so far, for the budget */
  _Atomic uint64_t streamless_cpu;  /* that forked children used before they had a stream */
  char options[ARENA_OPTIONS_SIZE]; /* for `start`; also the defaults of the program's own starts */
  struct launches launches;         /* under `run` */
  struct births births;             /* under `run` */
  struct questions questions;
  _Atomic uint32_t note_count;
  char notes[ARENA_NOTES][ARENA_NOTE_SIZE]; /* the first from processes that have no stream */
  struct arena_slot slots[ARENA_SLOTS];
  struct table_requests tables;
};
_Static_assert(sizeof(struct arena) <= ARENA_HEADER_SPACE, "the header must end before the rings");

/* A path that was an arena's may lead to any file by now, or in another /proc. */
static inline bool arena_may_be(const struct stat *file) {
  return S_ISREG(file->st_mode) && file->st_size > ARENA_HEADER_SPACE &&
         (uint64_t)file->st_size <= ARENA_SIZE;
}

static inline uint64_t arena_ring_offset(size_t slot) {
  return ARENA_HEADER_SPACE + (uint64_t)slot * ARENA_RING_SPACE;
}
