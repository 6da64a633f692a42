#include "protocol/code_maps/writer_process.h"

#include "protocol/base/process_facts.h"
#include "protocol/code_maps/dialect.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

uint64_t file_time(struct timespec time) {
  uint64_t now = clock_now(), date = clock_read(CLOCK_REALTIME);
  if (time.tv_sec < 0) return 0;
  if ((uint64_t)time.tv_sec > date / SECOND) return now;
  uint64_t then = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
  return then > date ? now : date - then < now ? now - (date - then) : 0;
}

void writer_process_open(struct writer_process *process, pid_t pid) {
  *process = (struct writer_process){"/proc/self", "",        getpid(),
                                     getpid(),     getppid(), .first_user = geteuid()};
  uint64_t now = clock_now(), since_boot = clock_read(CLOCK_BOOTTIME);
  if (process_stat_read(pid, &process->stat) && since_boot - process->stat.started_after < now)
    process->born = now - (since_boot - process->stat.started_after);
  if (!pid) return;
  (void)snprintf(process->folder, sizeof process->folder, "/proc/%d", pid);
  (void)snprintf(process->root, sizeof process->root, "/proc/%d/root", pid);
  struct process_facts facts;
  if (process_facts_read(pid, &facts)) process->first_user = facts.user;
  process->pid = pid;
  process->inner_pid = facts.depth ? facts.ids[facts.depth] : pid;
  process->inner_parent = facts.depth ? 0 : process->stat.parent;
}

bool writer_process_owns(const struct writer_process *process, const struct stat *file) {
  if (file->st_uid == process->first_user) return true;
  struct process_facts facts;
  if (!process_facts_read(*process->root ? process->pid : 0, &facts)) return false;
  for (size_t i = 0; i < sizeof facts.all_users / sizeof *facts.all_users; i++)
    if (file->st_uid == facts.all_users[i]) return true;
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
