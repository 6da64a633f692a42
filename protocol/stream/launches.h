/* The part of an arena in which the processes of a run keep track of the programs that they start.
 * protocol/launch writes it, without locks, and the collector makes notes of it. */
#pragma once

#include "protocol/base/sandbox.h"

/* What keeps the recorder out of a program. */
enum obstacle {
  OBSTACLE_NONE,
  OBSTACLE_STATIC,
  OBSTACLE_PRIVILEGED,  /* the loader ignores LD_PRELOAD */
  OBSTACLE_PROCESSOR,   /* 32 bits, or emulated */
  OBSTACLE_C_LIBRARY,   /* musl, or an older glibc */
  OBSTACLE_ENVIRONMENT, /* it lacks our variables */
  OBSTACLE_LIBRARIES,   /* it cannot read ours */
  OBSTACLE_ARENA,       /* it cannot open it */
  OBSTACLE_STALLED,     /* nor was a descriptor of it sent in time */
  OBSTACLE_GO,          /* it loads the recorder, but may leave it no signal */
  OBSTACLE_FILTER,      /* it starts under a seccomp filter that could kill it for our calls */
  OBSTACLE_OWN_FILTER,  /* it has installed such a filter, and was sampled until then */
  OBSTACLE_COUNT
};

/* Whether `run` tries perf events on such a program. */
static inline bool obstacle_leads_outside(enum obstacle obstacle) {
  return obstacle == OBSTACLE_STATIC || obstacle == OBSTACLE_C_LIBRARY || obstacle == OBSTACLE_GO;
}

enum {
  LAUNCHES_ORDINARY = 256,
  LAUNCHES_NAMES = 8,
  LAUNCHES_NAME_SIZE = 48,
  LAUNCHES_REFUSAL_SIZE = 256
};

/* A start is counted before exec, and taken back if that fails. */
struct missed_program {
  _Atomic uint64_t key; /* a hash of the name; 0 while the entry is free */
  _Atomic uint32_t count;
  char name[LAUNCHES_NAME_SIZE];
};

struct launches {
  struct sandbox sandbox;                       /* the collector's */
  _Atomic uint32_t fatal_call;                  /* the latest that kept us out of a program */
  _Atomic uint32_t has_watched;                 /* a QUESTION_WATCH has been granted */
  char refusal[LAUNCHES_REFUSAL_SIZE];          /* the latest reason why one was not */
  _Atomic uint64_t ordinary[LAUNCHES_ORDINARY]; /* hashes of files that had no obstacle */
  /* The last entry of each has no name, and counts all that found no other. */
  struct missed_program missed[OBSTACLE_COUNT][LAUNCHES_NAMES + 1];
};
