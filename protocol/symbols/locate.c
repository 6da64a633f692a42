#include "protocol/symbols/locate.h"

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

/* The line of /proc/PID/maps for the wanted address, to be freed; or NULL. */
static char *mapping_line(const struct wanted_file *wanted) {
  char path[64], *line = NULL;
  (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/maps", wanted->pid);
  FILE *maps = fopen(path, "re");
  if (!maps) return NULL;
  bool found = false;
  for (size_t capacity = 0; !found && getline(&line, &capacity, maps) > 0;) {
    char *dash;
    uint64_t start = strtoull(line, &dash, 16);
    found = start <= wanted->address && wanted->address < strtoull(dash + 1, NULL, 16);
  }
  (void)fclose(maps);
  if (found) return line;
  free(line);
  return NULL;
}

static struct elf_file *try_mapping(const struct wanted_file *wanted, struct buffer *path) {
  char *line = mapping_line(wanted);
  if (!line) return NULL;
  line[strcspn(line, "\n")] = '\0';
  const char *mapped = strchr(line, '/'), *problem;
  struct elf_file *file = mapped ? try_path(wanted, mapped, &problem) : NULL;
  if (mapped && !file) file = try_in_process(wanted, "root", mapped);
  if (file && path->data[0] != '/' && buffer_reserve(path, strlen(mapped) + 1)) {
    path->size = 0;
    buffer_add_string(path, mapped);
    buffer_string(path);
  }
  /* A privileged reader can reach even a deleted file. */
  char range[64], *dash;
  uint64_t start = strtoull(line, &dash, 16), end = strtoull(dash + 1, NULL, 16);
  (void)snprintf(range, sizeof range, "%" PRIx64 "-%" PRIx64, start, end);
  if (!file) file = try_in_process(wanted, "map_files/", range);
  free(line);
  return file;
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
