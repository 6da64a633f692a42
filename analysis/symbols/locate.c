#include "analysis/symbols/locate.h"
#include "protocol/base/process_facts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct elf_file *try_path(const struct wanted_file *wanted, const char *path,
                                 const char **problem) {
  struct elf_file *file = elf_file_open(path);
  if (file && elf_file_matches(file, wanted->build_id, wanted->checksum)) return file;
  if (file || errno == ENOEXEC || errno == EISDIR)
    *problem = "its file was replaced after it was loaded";
  else
    *problem = errno == ENOENT || errno == ENOTDIR ? "its file is gone" : "its file cannot be read";
  elf_file_close(file);
  return NULL;
}

static struct elf_file *try_in_process(const struct wanted_file *wanted, const char *entry,
                                       const char *rest) {
  struct buffer path = {0};
  const char *problem;
  buffer_format(&path, "/proc/%" PRIu32 "/%s%s", wanted->pid, entry, rest);
  struct elf_file *file = try_path(wanted, buffer_string(&path), &problem);
  buffer_free(&path);
  return file;
}

struct mapping_trial {
  const struct wanted_file *wanted;
  struct buffer *path;
  struct elf_file *file;
};

static void try_range(void *context, const struct memory_range *range) {
  struct mapping_trial *trial = context;
  const struct wanted_file *wanted = trial->wanted;
  if (trial->file || wanted->address < range->start || wanted->address >= range->end) return;
  struct buffer *path = trial->path;
  const char *mapped = strchr(range->path, '/'), *problem;
  struct elf_file *file = mapped ? try_path(wanted, mapped, &problem) : NULL;
  if (mapped && !file) file = try_in_process(wanted, "root", mapped);
  if (file && path->data[0] != '/' && buffer_reserve(path, strlen(mapped) + 1)) {
    path->size = 0;
    buffer_add_string(path, mapped);
    buffer_string(path);
  }
  /* A privileged reader can reach even a deleted file. */
  char name[64];
  (void)snprintf(name, sizeof name, "%" PRIx64 "-%" PRIx64, range->start, range->end);
  trial->file = file ? file : try_in_process(wanted, "map_files/", name);
}

static struct elf_file *try_mapping(const struct wanted_file *wanted, struct buffer *path) {
  char folder[32];
  (void)snprintf(folder, sizeof folder, "/proc/%" PRIu32, wanted->pid);
  struct mapping_trial trial = {wanted, path, NULL};
  memory_map_each(folder, try_range, &trial);
  return trial.file;
}

struct elf_file *locate_file(const struct wanted_file *wanted, struct buffer *path,
                             const char **problem) {
  bool absolute = path->data[0] == '/';
  struct elf_file *file = absolute ? NULL : try_mapping(wanted, path);
  errno = 0;
  if (!file) file = try_path(wanted, path->data, problem);
  if (!file && errno == ENOMEM) path->failed = true;
  if (!file && absolute) file = try_mapping(wanted, path);
  if (!file) file = try_in_process(wanted, absolute ? "root" : "cwd/", path->data);
  if (!file) file = try_in_process(wanted, "exe", "");
  if (file) *problem = NULL;
  return file;
}
