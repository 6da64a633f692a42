#include "protocol/code_maps/writer_process.h"

#include "protocol/base/memory_map.h"
#include "protocol/code_maps/dialect.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_SIZE = 16 << 10, PROC_FILE_LIMIT = 64 << 20 };

bool file_read_whole(const char *path, size_t limit, struct buffer *content) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return false;
  ssize_t size = -1;
  while (content->size <= limit && buffer_reserve(content, READ_SIZE) &&
         (size = read(descriptor, content->data + content->size, READ_SIZE)) > 0)
    content->size += (size_t)size;
  close(descriptor);
  return size == 0;
}

uint64_t file_time(struct timespec time) {
  uint64_t now = clock_now(), date = clock_read(CLOCK_REALTIME);
  if (time.tv_sec < 0) return 0;
  if ((uint64_t)time.tv_sec > date / SECOND) return now;
  uint64_t then = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
  return then > date ? now : date - then < now ? now - (date - then) : 0;
}

/* The result is "" if the file cannot be read. */
static char *read_entry(const struct writer_process *process, const char *name,
                        struct buffer *content) {
  char path[64];
  (void)snprintf(path, sizeof path, "%s/%s", process->folder, name);
  buffer_reset(content);
  file_read_whole(path, PROC_FILE_LIMIT, content);
  return (char *)buffer_string(content);
}

/* Reads the numbers on one line of `status`, and returns how many there were. */
static size_t read_field(const char *status, const char *label, long *numbers, size_t most) {
  const char *at = strstr(status, label);
  size_t count = 0;
  for (at = at ? at + strlen(label) : ""; count < most && *at == '\t';) {
    char *end;
    numbers[count++] = strtol(at, &end, 10);
    at = end;
  }
  return count;
}

void writer_process_open(struct writer_process *process, pid_t pid) {
  enum { NAMESPACE_DEPTH = 33 };
  *process = (struct writer_process){"/proc/self", "",        getpid(),
                                     getpid(),     getppid(), .first_user = geteuid()};
  struct buffer content = {0};
  if (pid) {
    (void)snprintf(process->folder, sizeof process->folder, "/proc/%d", pid);
    (void)snprintf(process->root, sizeof process->root, "/proc/%d/root", pid);
    const char *status = read_entry(process, "status", &content);
    long numbers[NAMESPACE_DEPTH];
    size_t depth = read_field(status, "\nNSpid:", numbers, NAMESPACE_DEPTH);
    process->pid = pid;
    process->inner_pid = depth ? (pid_t)numbers[depth - 1] : pid;
    process->inner_parent =
        depth <= 1 && read_field(status, "\nPPid:", numbers, 1) ? (pid_t)numbers[0] : 0;
    if (read_field(status, "\nUid:", numbers, 2) == 2) process->first_user = (uid_t)numbers[1];
  }
  buffer_free(&content);
  if (!process_stat_read(pid, &process->stat)) return;
  uint64_t now = clock_now(), age = clock_read(CLOCK_BOOTTIME) - process->stat.started_after;
  process->born = age < now ? now - age : 0;
}

bool writer_process_owns(const struct writer_process *process, const struct stat *file) {
  if (file->st_uid == process->first_user) return true;
  struct buffer content = {0};
  long users[4];
  size_t count = read_field(read_entry(process, "status", &content), "\nUid:", users, 4);
  buffer_free(&content);
  while (count--)
    if (file->st_uid == (uid_t)users[count]) return true;
  return false;
}

/* A file that was deleted can still be reached while the process has it open. */
static void find_descriptor(const struct writer_process *process, const char *name,
                            struct buffer *path) {
  buffer_format(path, "%s/fd", process->folder);
  DIR *folder = opendir(buffer_string(path));
  buffer_reset(path);
  if (!folder) return;
  char target[PATH_MAX];
  for (const struct dirent *entry; !path->size && (entry = readdir(folder));) {
    ssize_t size = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
    if (size == (ssize_t)strlen(name) && memcmp(target, name, (size_t)size) == 0)
      buffer_format(path, "%s/fd/%s", process->folder, entry->d_name);
  }
  closedir(folder);
}

struct dump_search {
  const struct writer_process *process;
  void (*visit)(void *context, const char *path, const char *name);
  void *context;
};

static void try_range(void *context, const struct memory_range *range) {
  const struct dump_search *search = context;
  if (*range->path != '/' || !strstr(range->path, "/jit-")) return;
  struct buffer path = {0}, name = {0};
  struct text kept = text_of(range->path);
  if (name_take_suffix(&kept, " (deleted)"))
    find_descriptor(search->process, range->path, &path);
  else
    buffer_format(&path, "%s%s", search->process->root, range->path);
  buffer_add(&name, kept.data, kept.size);
  if (path.size && fnmatch("jit-*.dump", basename(buffer_string(&name)), 0) == 0)
    search->visit(search->context, buffer_string(&path), buffer_string(&name));
  buffer_free(&path);
  buffer_free(&name);
}

void writer_process_each_dump(const struct writer_process *process,
                              void (*visit)(void *context, const char *path, const char *name),
                              void *context) {
  memory_map_each(process->folder, try_range, &(struct dump_search){process, visit, context});
}
