/* The command that `run` starts, and everything that it starts in turn.
 *
 * The command gets the recorder and every host's entry module in LD_PRELOAD. That is set in our own
 * environment, since we start no other program. It gets our descriptors, signal mask, dispositions,
 * limits and process group as we were given them. A signal meant for it reaches it once, and we end
 * the way it ended. Orphans among its descendants become our children, which is how we know that a
 * daemon lives on.
 *
 * Call child_prepare, child_start, child_wait as often as needed, and child_end_alike, all on the
 * main thread. */
#pragma once

#include "protocol/base/map.h"
#include "protocol/stream/arena.h"
#include "protocol/vmscope.h"

#include <signal.h>
#include <sys/types.h>

struct child {
  pid_t pid;             /* 0 before it starts and once it has ended */
  int status;            /* as from wait, once it has ended or failed to start */
  bool has_descendants;  /* some process of the tree, itself included, is still there */
  bool asked_to_end;     /* by a signal to us */
  bool ignores_keyboard; /* SIGINT and SIGQUIT are passed on, but do not ask us to end */
  /* The pids of children that we had from the start, as `2> >(tee log)` makes: not of the tree. */
  struct map inherited;
  pid_t witness; /* see child.c; 0 if there is none */
  int witness_socket;
  /* LD_PRELOAD has no way to quote a space or a colon. Where our path has one, this is a temporary
   * folder with a link to the installation; else it is empty. */
  char alias[32];
  int file_list; /* lists the files that VMs write for us, to be removed at the end; or -1 */
  sigset_t watched, original_mask;
  struct sigaction original_child_action;
};

/* From here on signals wait for child_wait, so none can end us with a file half made. Call
 * child_end_alike whatever the outcome. */
vmscope_status child_prepare(struct child *child);

/* `words` are the last of main's arguments. `arena_path` is the value for ARENA_VARIABLE.
 * `shared` learns of a command that cannot be profiled. */
vmscope_status child_start(struct child *child, char **words, const char *arena_path,
                           struct arena *shared);

/* Sleeps until `deadline`, by clock_now, or until a signal comes, a process ends or `descriptor`,
 * which may be -1, can be read. */
void child_wait(struct child *child, int descriptor, uint64_t deadline);

/* Frees `child`, and removes the temporary files that no descendant still uses. Returns the
 * command's exit status, or dies of the signal that killed it. */
int child_end_alike(struct child *child);
