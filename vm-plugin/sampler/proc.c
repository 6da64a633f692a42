#include "vm-plugin/sampler/proc.h"

#include "protocol/base/clock.h"
#include "protocol/base/map.h"
#include "protocol/base/process_facts.h"
#include "vm-plugin/sampler/signal_choice.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TASKS "/proc/self/task"

enum { DESCRIPTORS_KEPT = 256 };

static bool is_private;
static int tasks = -1; /* kept open if private, so that it outlives a chroot */

/* If /proc is that of an outer pid namespace, it lists our threads under other ids. */
static bool is_outer;
static struct map listed_ids; /* by tid, as of the last listing */

/* It does not allocate. A thread's first malloc maps memory, and so waits for as long as the
 * program is in a call such as madvise, which would then be in no sample. */
static bool is_listed_under_other_ids(void) {
  char listed[64] = "", own[64];
  (void)snprintf(own, sizeof own, "%d/task/%d", getpid(), gettid());
  return readlink("/proc/thread-self", listed, sizeof listed - 1) > 0 && strcmp(listed, own) != 0;
}

void proc_open(bool has_own_descriptors) {
  is_outer = is_listed_under_other_ids();
  is_private = has_own_descriptors;
  tasks = is_private ? open(TASKS, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

void proc_close(void) { map_free(&listed_ids); }

void proc_after_fork(void) { listed_ids = (struct map){0}; /* it may be half changed */ }

bool proc_is_private(void) { return is_private; }

size_t proc_thread_count(void) {
  struct stat folder;
  int failed = tasks >= 0 ? fstat(tasks, &folder) : stat(TASKS, &folder);
  return failed || folder.st_nlink < 2 ? 0 : folder.st_nlink - 2;
}

/* Returns 0 if the thread has ended. */
static pid_t own_id(pid_t listed) {
  if (!is_outer) return listed;
  struct process_facts facts;
  if (!process_facts_read(listed, &facts)) return 0;
  map_put(&listed_ids, (uint64_t)facts.ids[facts.depth], (uint64_t)listed);
  return facts.ids[facts.depth];
}

void proc_each_thread(void (*visit)(pid_t tid, void *context), void *context) {
  int folder = tasks >= 0 ? tasks : open(TASKS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  map_free(&listed_ids);
  lseek(folder, 0, SEEK_SET);
  _Alignas(struct dirent64) char entries[8192];
  for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
      pid_t tid = entry->d_name[0] == '.' ? 0 : own_id((pid_t)strtol(entry->d_name, NULL, 10));
      if (tid && visit) visit(tid, context);
      at += entry->d_reclen;
    }
  }
  if (folder != tasks) close(folder);
}

static pid_t listed_id(pid_t tid) {
  if (!is_outer) return tid;
  if (!map_get(&listed_ids, (uint64_t)tid) && clock_read(thread_clock(tid)))
    proc_each_thread(NULL, NULL);
  return (pid_t)map_get(&listed_ids, (uint64_t)tid);
}

static int open_file(const struct thread *thread, const char *name) {
  char path[64];
  (void)snprintf(path, sizeof path, "%s%d/%s", tasks >= 0 ? "" : TASKS "/", listed_id(thread->tid),
                 name);
  return openat(tasks >= 0 ? tasks : AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static void read_text(int descriptor, char *text, size_t size) {
  ssize_t got = descriptor < 0 ? 0 : pread(descriptor, text, size - 1, 0);
  text[got > 0 ? got : 0] = '\0';
}

static void read_file(const struct thread *thread, const char *name, char *text, size_t size) {
  int descriptor = open_file(thread, name);
  read_text(descriptor, text, size);
  if (descriptor >= 0) close(descriptor);
}

char proc_state(struct thread *thread) {
  int descriptor = thread->state_file >= 0 ? thread->state_file : open_file(thread, "stat");
  char text[128];
  read_text(descriptor, text, sizeof text);
  if (is_private && descriptor < DESCRIPTORS_KEPT)
    thread->state_file = descriptor;
  else if (descriptor >= 0)
    close(descriptor);
  struct process_stat stat;
  process_stat_parse(text, &stat);
  return stat.state;
}

void proc_read_name(const struct thread *thread, char name[THREAD_NAME_SIZE]) {
  char text[THREAD_NAME_SIZE + 1];
  read_file(thread, "comm", text, sizeof text);
  if (!*text) return;
  memset(name, 0, THREAD_NAME_SIZE);
  memcpy(name, text, strlen(text) - 1);
}

bool proc_blocks_signal(const struct thread *thread, int signal) {
  char text[4096];
  read_file(thread, "status", text, sizeof text);
  static const char field[] = "\nSigBlk:";
  const char *mask = strstr(text, field);
  return mask && strtoull(mask + strlen(field), NULL, 16) & signal_bit(signal) &&
         !thread->is_walk_taken;
}

uint64_t proc_read_number(const char *path) {
  char text[32];
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  read_text(descriptor, text, sizeof text);
  if (descriptor >= 0) close(descriptor);
  return strtoull(text, NULL, 10);
}

bool proc_waiting_registers(const struct thread *thread, struct registers *registers) {
  char text[256]; /* "running", or numbers of which the last two are the ones we want */
  read_file(thread, "syscall", text, sizeof text);
  *registers = (struct registers){0};
  for (char *at = strchr(text, ' '); at; at = strchr(at + 1, ' ')) {
    registers->value[REGISTER_SP] = registers->value[REGISTER_PC];
    registers->value[REGISTER_PC] = strtoull(at, NULL, 16);
  }
  return registers->value[REGISTER_PC] != 0;
}

void proc_forget(struct thread *thread) {
  map_remove(&listed_ids, (uint64_t)thread->tid);
  if (thread->state_file >= 0) close(thread->state_file);
  thread->state_file = -1;
}
