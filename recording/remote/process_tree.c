#include "recording/remote/process_tree.h"

#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define YOUTH (500 * MILLISECOND)

enum { PATH_SIZE = 320 };

/* Reads the file `name` of each thread, until `visit` returns true. */
static bool each_thread(pid_t pid, const char *name, bool (*visit)(FILE *, void *), void *context) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
  DIR *folder = opendir(path);
  bool is_found = false;
  for (const struct dirent *entry; folder && !is_found && (entry = readdir(folder));) {
    (void)snprintf(path, sizeof path, "/proc/%d/task/%s/%s", pid, entry->d_name, name);
    FILE *file = entry->d_name[0] == '.' ? NULL : fopen(path, "re");
    if (!file) continue;
    is_found = visit(file, context);
    (void)fclose(file);
  }
  if (folder) closedir(folder);
  return is_found;
}

static void add_one(struct tree *tree, pid_t pid) {
  if (pid > 0 && pid != getpid() && !map_get(&tree->seen, (uint64_t)pid) &&
      map_put(&tree->seen, (uint64_t)pid, true))
    buffer_add(&tree->pids, &pid, sizeof pid);
}

static bool add_children(FILE *list, void *tree) {
  for (char pid[16]; fscanf(list, "%15s", pid) == 1;) add_one(tree, (pid_t)strtol(pid, NULL, 10));
  return false;
}

void tree_add(struct tree *tree, pid_t pid) {
  size_t next = tree_count(tree);
  add_one(tree, pid);
  for (; next < tree_count(tree); next++)
    each_thread(tree_pid(tree, next), "children", add_children, tree);
}

size_t tree_count(const struct tree *tree) { return tree->pids.size / sizeof(pid_t); }
pid_t tree_pid(const struct tree *tree, size_t index) { return ((pid_t *)tree->pids.data)[index]; }

void tree_free(struct tree *tree) {
  buffer_free(&tree->pids);
  map_free(&tree->seen);
}

static bool names_listener(FILE *file, void *unused) {
  (void)unused;
  char name[32];
  return fgets(name, sizeof name, file) && strcmp(name, LISTENER_NAME "\n") == 0;
}

bool process_has_listener(pid_t pid) { return each_thread(pid, "comm", names_listener, NULL); }

bool process_is_young(pid_t pid) {
  struct process_stat stat;
  return process_stat_read(pid, &stat) && clock_read(CLOCK_BOOTTIME) < stat.started_after + YOUTH;
}

bool process_shares_our_pids(pid_t pid) {
  char path[PATH_SIZE];
  struct stat ours, theirs;
  (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
  return stat("/proc/self/ns/pid", &ours) != 0 || stat(path, &theirs) != 0 ||
         ours.st_ino == theirs.st_ino;
}
