/* What the sampler thread does with the program's threads. round.c keeps the list of them, and
 * poll_thread.c reads each one's clock and acts on it. Only for the sampler thread, from round_open
 * to round_close.
 *
 * Housekeeping comes about ten times a second: it finds threads, and keeps their triggers right.
 * A round comes at the sampling rate, and is needed only in wall mode and for the thread trigger.
 * Each costs a system call or two for every thread that has run lately. */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/stream/options.h"
#include "vm-plugin/sampler/thread.h"

#define IDLE_AFTER (100 * MILLISECOND)

enum { IDLE_POLLS = 32 }; /* idle threads polled in a round; the others wait their turn */

enum {
  NEW_THREADS_PER_WAKEUP = 128
}; /* after which the threads that have ended are cleared away */

struct round {
  /* Set by the sampler for each round. */
  uint64_t now;
  uint64_t period; /* the time that a sample should stand for */
  uint64_t missed; /* how much longer than that it has been since the last round */
  bool is_overdue; /* it comes later than waking up explains */

  uint64_t watched;     /* the time since the last round; 0 if the sampler chose to wait long */
  uint64_t quiet_until; /* as for triggers_after_fork */

  /* Set by the functions below. */
  uint64_t needed; /* when a thread that needs rounds last ran, began or ended */
  uint64_t active; /* when a thread last ran */
  uint64_t found;  /* when a thread that had not registered itself was last found */

  /* Its own, from one round to the next. */
  const struct options *options;
  pid_t pid;
  uint64_t signals; /* signal_mask, at the last housekeeping */
  uint64_t random;
  size_t unlisted;   /* how many more threads the process had than the list, when that was made */
  size_t cleared_at; /* how many threads the list had when those that had ended last left it */
  size_t next_idle;
  uint64_t list_at, ended_at;
  bool has_too_many;
};

bool round_is_needed(const struct options *options);

void round_open(struct round *round, const struct options *options, uint64_t period);

void round_run(struct round *round);
void round_do_housekeeping(struct round *round);
void round_handle_wakeup(struct round *round);

/* For wall mode: no later sample is to stand for time that has passed until now. */
void round_write_off(struct round *round);

/* The part of housekeeping that finds new threads. */
void round_find_threads(struct round *round);
void round_close(void);

/* A random number from 0 up to `limit`. */
uint64_t round_random(struct round *round, uint64_t limit);

/* A thread names itself and sets its signal mask soon after it starts, so at first those are read
 * often. Returns when to read one next. */
uint64_t round_next_reading(const struct round *round, const struct thread *thread);

/* For round_open, after proc_open. */
void poll_open_wall_mode(void);

/* Reads the thread's clock, and in a round takes or asks for the sample that it is due. Returns
 * false if the thread has ended. */
bool poll_thread(struct round *round, struct thread *thread, bool is_round);

/* Whether its clock has moved since that poll. */
bool poll_finds_on_a_cpu(const struct thread *thread);
