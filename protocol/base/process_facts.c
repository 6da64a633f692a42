#include "protocol/base/process_facts.h"

#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATH_SIZE = 32 };

static const char *entry_path(char path[PATH_SIZE], pid_t pid, const char *name) {
  if (pid)
    (void)snprintf(path, PATH_SIZE, "/proc/%d/%s", pid, name);
  else
    (void)snprintf(path, PATH_SIZE, "/proc/self/%s", name);
  return path;
}

static const char *after(const char *text, const char *label) {
  const char *found = strstr(text, label);
  return found ? found + strlen(label) : "";
}

/* A long list of groups comes before the count of threads, so the file has no fixed size. */
bool process_facts_read(pid_t pid, struct process_facts *facts) {
  char path[PATH_SIZE], *at;
  struct buffer status = {0};
  buffer_add_file(&status, entry_path(path, pid, "status"));
  const char *text = buffer_string(&status);
  *facts = (struct process_facts){.state = *after(text, "\nState:\t"),
                                  .group = (pid_t)strtol(after(text, "\nTgid:"), NULL, 10),
                                  .threads = strtoul(after(text, "\nThreads:"), NULL, 10)};
  at = (char *)after(text, "\nUid:");
  for (size_t i = 0; i < 4; i++) facts->all_users[i] = (uid_t)strtoul(at, &at, 10);
  facts->user = facts->all_users[1];
  facts->filters = (uint32_t)strtoul(after(text, "\nSeccomp_filters:"), NULL, 10);
  facts->parent = (pid_t)strtol(after(text, "\nPPid:"), NULL, 10);
  at = (char *)after(text, strstr(text, "\nNSpid:") ? "\nNSpid:" : "\nPid:");
  facts->ids[0] = (pid_t)strtol(at, &at, 10);
  while (*at == '\t' && isdigit((unsigned char)at[1]) && facts->depth + 1 < PID_NAMESPACES_MOST)
    facts->ids[++facts->depth] = (pid_t)strtol(at, &at, 10);
  buffer_free(&status);
  return facts->state != 0;
}

bool process_ids_are_ours(void) {
  struct process_facts own;
  return process_facts_read(0, &own) && own.depth == 0;
}

struct thread_search {
  pid_t tid, listed;
};

static void check_thread(void *context, pid_t listed) {
  struct thread_search *search = context;
  struct process_facts facts;
  if (!search->listed && process_facts_read(listed, &facts) &&
      facts.ids[facts.depth] == search->tid)
    search->listed = listed;
}

pid_t process_find_own_thread(pid_t tid) {
  if (process_ids_are_ours()) return tgkill(getpid(), tid, 0) == 0 ? tid : 0;
  struct thread_search search = {tid, 0};
  process_each_thread(0, check_thread, &search);
  return search.listed;
}

bool process_is_alive(pid_t pid) {
  struct process_facts facts;
  return process_facts_read(pid, &facts) && (facts.state != 'Z' || facts.threads > 1);
}

void process_each_thread(pid_t pid, id_visitor *visit, void *context) {
  char path[PATH_SIZE];
  DIR *folder = opendir(entry_path(path, pid, "task"));
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (entry->d_name[0] != '.') visit(context, (pid_t)strtol(entry->d_name, NULL, 10));
  closedir(folder);
}

static FILE *open_thread_entry(pid_t pid, pid_t tid, const char *name) {
  char path[64];
  if (pid)
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
  else
    (void)snprintf(path, sizeof path, "/proc/thread-self/%s", name);
  return fopen(path, "re");
}

void process_each_child(pid_t pid, pid_t tid, id_visitor *visit, void *context) {
  FILE *list = open_thread_entry(pid, tid, "children");
  if (!list) return;
  for (char child[16]; fscanf(list, "%15s", child) == 1;)
    visit(context, (pid_t)strtol(child, NULL, 10));
  (void)fclose(list);
}

size_t process_read_file(pid_t pid, pid_t tid, const char *name, char *text, size_t room) {
  FILE *file = open_thread_entry(pid, tid, name);
  size_t size = file ? fread(text, 1, room - 1, file) : 0;
  if (file) (void)fclose(file);
  text[size] = '\0';
  return size;
}

bool process_stat_parse(const char *text, struct process_stat *stat) {
  enum { STATE = 3, PARENT = 4, START_TIME = 22 }; /* numbered as in proc(5) */
  *stat = (struct process_stat){0};
  /* The name may hold any character, but no later field has a parenthesis. */
  const char *at = strrchr(text, ')');
  at = at ? strchr(at, ' ') : NULL;
  if (at) stat->state = at[1];
  const char *end;
  for (int field = STATE; at && field <= START_TIME && (end = strchr(at + 1, ' '));
       field++, at = end) {
    if (field == PARENT) stat->parent = (pid_t)strtol(at, NULL, 10);
    if (field != START_TIME) continue;
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    stat->started_after = strtoull(at, NULL, 10) * tick;
    stat->started_before = stat->started_after + tick;
  }
  return stat->state != 0;
}

bool process_stat_read(pid_t pid, struct process_stat *stat) {
  char path[PATH_SIZE], text[1024] = "";
  int descriptor = open(entry_path(path, pid, "stat"), O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) {
    (void)!read(descriptor, text, sizeof text - 1);
    close(descriptor);
  }
  return process_stat_parse(text, stat);
}

/* START-END RIGHTS OFFSET DEVICE INODE PATH */
static bool parse(char *line, struct memory_range *range) {
  line[strcspn(line, "\n")] = '\0';
  *range = (struct memory_range){.start = strtoull(line, &line, 16)};
  if (*line) range->end = strtoull(line + 1, &line, 16);
  if (strlen(line) < sizeof " r-xp") return false;
  range->is_executable = line[3] == 'x';
  range->offset = strtoull(line + strlen(" r-xp"), &line, 16);
  line = *line ? strchr(line + 1, ' ') : NULL;
  if (!line) return false;
  range->inode = strtoull(line, &line, 10);
  range->path = line + strspn(line, " ");
  return true;
}

bool memory_map_each(const char *folder, memory_range_visitor *visit, void *context) {
  char path[96], *line = NULL;
  (void)snprintf(path, sizeof path, "%s/maps", folder);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool has_any = false;
  struct memory_range range;
  for (size_t capacity = 0; getline(&line, &capacity, file) > 0; has_any = true)
    if (parse(line, &range)) visit(context, &range);
  free(line);
  (void)fclose(file);
  return has_any;
}
