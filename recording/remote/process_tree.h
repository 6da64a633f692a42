/* What /proc shows of the processes that we may attach to. */
#ifndef RECORDING_REMOTE_PROCESS_TREE_H
#define RECORDING_REMOTE_PROCESS_TREE_H

#include "protocol/base/buffer.h"
#include "protocol/base/map.h"

#include <sys/types.h>

/* Start from {0}. This process, and what it has started, is never in it. */
struct process_tree {
  struct buffer pids; /* pid_t; parents come before their children */
  struct map seen;
};

/* Adds a process and its descendants. It reads a file for each of their threads. */
void process_tree_add(struct process_tree *tree, pid_t pid);
void process_tree_free(struct process_tree *tree);

/* Whether it has the thread that listens, which may not have made its socket yet. */
bool process_has_listener(pid_t pid);

/* Whether it began so recently that it may not have loaded the recorder yet. */
bool process_is_young(pid_t pid);

/* True also if that cannot be told. */
bool process_shares_our_pids(pid_t pid);

#endif
