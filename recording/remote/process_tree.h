/* What /proc shows of the processes that we may attach to. */
#ifndef RECORDING_REMOTE_PROCESS_TREE_H
#define RECORDING_REMOTE_PROCESS_TREE_H

#include "protocol/base/buffer.h"
#include "protocol/base/map.h"

#include <sys/types.h>

/* Start from {0}. This process, and what it has started, is never in it. */
struct tree {
  struct buffer pids; /* parents come before their children */
  struct map seen;
};

/* Adds a process and its descendants. */
void tree_add(struct tree *tree, pid_t pid);
size_t tree_count(const struct tree *tree);
pid_t tree_pid(const struct tree *tree, size_t index);
void tree_free(struct tree *tree);

/* Whether it has the thread that listens, which may not have made its socket yet. */
bool process_has_listener(pid_t pid);

/* Whether it began so recently that it may not have loaded the recorder yet. */
bool process_is_young(pid_t pid);

/* True also if that cannot be told. */
bool process_shares_our_pids(pid_t pid);

#endif
