/* One round of the sampler thread: look at the threads, and ask for a sample from those that are
 * due one. round.c keeps the list of threads, and look.c deals with each. */
#ifndef VM_PLUGIN_SAMPLER_ROUND_H
#define VM_PLUGIN_SAMPLER_ROUND_H

#include "protocol/base/clock.h"
#include "vm-plugin/options.h"
#include "vm-plugin/sampler/thread.h"

#define IDLE_AFTER (100 * MILLISECOND)

struct round {
  /* Set by the sampler for each round. */
  uint64_t now;
  uint64_t period; /* the time that a sample should stand for */
  uint64_t missed; /* how much longer than that it has been since the last round */

  uint64_t watched; /* the time since the last round; 0 if the sampler chose to wait long */
  /* A forked child often resets its handlers, and a real-time signal would then kill it. */
  uint64_t quiet_until;

  /* Set by round_run. */
  uint64_t needed; /* when a thread without a perf event last ran, began or ended */
  uint64_t active; /* when a thread last ran */

  /* Its own, from one round to the next. */
  const struct options *options;
  pid_t pid;
  int signal;
  uint64_t random;
  size_t threads_listed, next_idle;
  uint64_t list_at, ended_at;
  bool may_use_perf;
};

void round_open(struct round *round, const struct options *options);
void round_run(struct round *round);
void round_close(struct round *round);

/* A random number from 0 up to `limit`. */
uint64_t round_random(struct round *round, uint64_t limit);

/* Returns false if the thread has ended. */
bool look_at(struct round *round, struct thread *thread);

/* Reads the thread's name, if that is due, and makes sure that the streams have it. */
void look_up_name(struct round *round, struct thread *thread);

#endif
