/* The command that `run` starts, and everything that it starts in turn.
 *
 * The command gets our descriptors, signal mask, dispositions, limits and process group as we were
 * given them. A signal meant for it reaches it once, and we end the way it ended. Orphans among its
 * descendants become our children, which is how we know that a daemon lives on.
 *
 * Call child_prepare, child_start, child_wait as often as needed, and child_end_alike, all on the
 * main thread. */
#ifndef RECORDING_SUPERVISOR_CHILD_H
#define RECORDING_SUPERVISOR_CHILD_H

#include "protocol/base/map.h"
#include "protocol/stream/launches.h"
#include "protocol/vmscope.h"
#include "recording/supervisor/signal_witness.h"

#include <signal.h>

struct child {
  pid_t pid;             /* 0 before it starts and once it has ended */
  int status;            /* as from wait, once it has ended or failed to start */
  bool has_descendants;  /* some process of the tree, itself included, is still there */
  bool asked_to_end;     /* by a signal to us */
  bool ignores_keyboard; /* SIGINT and SIGQUIT are passed on, but do not ask us to end */
  /* The pids of children that we had from the start, as `2> >(tee log)` makes: not of the tree. */
  struct map inherited;
  struct witness witness;
  sigset_t watched, original_mask;
  struct sigaction original_child_action;
};

/* From here on signals wait for child_wait, so none can end us with a file half made. */
void child_prepare(struct child *child);

/* `words` are the last of main's arguments. `variables` are names and values in turn, then NULL.
 * `launches` learns of a command that cannot be profiled. */
vmscope_status child_start(struct child *child, char **words, const char *const *variables,
                           struct launches *launches);

/* Sleeps until `deadline`, by clock_now, or until a signal comes, a process ends or `descriptor`,
 * which may be -1, can be read. */
void child_wait(struct child *child, int descriptor, uint64_t deadline);

/* Frees `child`. Returns the command's exit status, or dies of the signal that killed it. */
int child_end_alike(struct child *child);

#endif
