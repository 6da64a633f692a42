#include "recording/observer/proc_files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum { PATH_SIZE = 64, COMMAND_MOST = 4096 };

static FILE *open_file(pid_t pid, pid_t tid, const char *name) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
  return fopen(path, "re");
}

/* Leaves a NUL after what it has read. */
static size_t read_file(pid_t pid, pid_t tid, const char *name, char *text, size_t room) {
  FILE *file = open_file(pid, tid, name);
  size_t size = file ? fread(text, 1, room - 1, file) : 0;
  if (file) (void)fclose(file);
  text[size] = '\0';
  return size;
}

void proc_files_each_thread(pid_t pid, id_visitor *visit, void *context) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
  DIR *folder = opendir(path);
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (entry->d_name[0] != '.') visit(context, (pid_t)strtol(entry->d_name, NULL, 10));
  closedir(folder);
}

void proc_files_each_child(pid_t pid, pid_t tid, id_visitor *visit, void *context) {
  FILE *list = open_file(pid, tid, "children");
  if (!list) return;
  for (char child[16]; fscanf(list, "%15s", child) == 1;)
    visit(context, (pid_t)strtol(child, NULL, 10));
  (void)fclose(list);
}

struct mapping_search {
  pid_t pid;
  void (*visit)(void *context, const struct memory_range *);
  void *context;
  bool is_done;
};

static void pass_executable(void *context, const struct memory_range *range) {
  const struct mapping_search *search = context;
  if (range->is_executable) search->visit(search->context, range);
}

/* A first thread that has ended shows none, and then another is asked. */
static void read_mappings(void *context, pid_t tid) {
  struct mapping_search *search = context;
  char folder[PATH_SIZE];
  (void)snprintf(folder, sizeof folder, "/proc/%d/task/%d", search->pid, tid);
  if (!search->is_done) search->is_done = memory_map_each(folder, pass_executable, search);
}

void proc_files_each_mapping(pid_t pid, void (*visit)(void *context, const struct memory_range *),
                             void *context) {
  proc_files_each_thread(pid, read_mappings, &(struct mapping_search){pid, visit, context, false});
}

void proc_files_thread_name(pid_t pid, pid_t tid, char *name, size_t size) {
  size_t length = read_file(pid, tid, "comm", name, size);
  if (length && name[length - 1] == '\n') name[length - 1] = '\0';
}

void proc_files_command(pid_t pid, struct buffer *command) {
  char text[COMMAND_MOST];
  size_t size = read_file(pid, pid, "cmdline", text, sizeof text);
  while (size && !text[size - 1]) size--;
  for (size_t i = 0; i < size; i++) buffer_add(command, text[i] ? &text[i] : " ", 1);
}
