#include "recording/remote/process_tree.h"

#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define YOUTH (500 * MILLISECOND)

struct thread_search {
  pid_t pid;
  struct process_tree *tree; /* gets the children of its threads */
  bool has_listener;
};

static void add_process(void *context, pid_t pid) {
  struct process_tree *tree = context;
  if (pid > 0 && pid != getpid() && !map_get(&tree->seen, (uint64_t)pid) &&
      map_put(&tree->seen, (uint64_t)pid, true))
    buffer_add(&tree->pids, &pid, sizeof pid);
}

static void add_children(void *context, pid_t tid) {
  const struct thread_search *search = context;
  process_each_child(search->pid, tid, add_process, search->tree);
}

void process_tree_add(struct process_tree *tree, pid_t pid) {
  size_t next = tree->pids.size / sizeof pid;
  add_process(tree, pid);
  for (; next < tree->pids.size / sizeof pid; next++) {
    struct thread_search search = {((pid_t *)tree->pids.data)[next], .tree = tree};
    process_each_thread(search.pid, add_children, &search);
  }
}

void process_tree_free(struct process_tree *tree) {
  buffer_free(&tree->pids);
  map_free(&tree->seen);
}

static void check_name(void *context, pid_t tid) {
  struct thread_search *search = context;
  char name[32];
  if (!search->has_listener && process_read_file(search->pid, tid, "comm", name, sizeof name))
    search->has_listener = strcmp(name, LISTENER_NAME "\n") == 0;
}

bool process_has_listener(pid_t pid) {
  struct thread_search search = {.pid = pid};
  process_each_thread(pid, check_name, &search);
  return search.has_listener;
}

bool process_is_young(pid_t pid) {
  struct process_stat stat;
  return process_stat_read(pid, &stat) && clock_read(CLOCK_BOOTTIME) < stat.started_after + YOUTH;
}

bool process_shares_our_pids(pid_t pid) {
  char path[32];
  struct stat ours, theirs;
  (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
  return stat("/proc/self/ns/pid", &ours) != 0 || stat(path, &theirs) != 0 ||
         ours.st_ino == theirs.st_ino;
}
