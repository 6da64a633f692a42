/* Finds the files of a process, and reads them in an order that lets a jitdump win over a map. */
#include "protocol/code_maps/code_maps.h"

#include "protocol/base/clock.h"
#include "protocol/code_maps/readers.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_DUMPS = 8, PATH_SIZE = 96 };

struct dump {
  struct map_file file;
  struct jitdump parser;
};

struct code_maps {
  pid_t pid; /* as given */
  struct code_maps_client client;
  struct writer_process process;
  struct map_reader reader;
  struct map_file perf_map;
  struct dump dumps[MOST_DUMPS];
  size_t dump_count;
};

static bool name_file(struct map_file *file, const char *path, const char *name) {
  char *own_path = strdup(path), *own_name = strdup(name);
  if (!own_path || !own_name) {
    free(own_path);
    free(own_name);
    return false;
  }
  free(file->path);
  free(file->name);
  file->path = own_path;
  file->name = own_name;
  return true;
}

static bool open_process(struct code_maps *maps) {
  char path[PATH_SIZE];
  writer_process_open(&maps->process, maps->pid);
  (void)snprintf(path, sizeof path, "%s/tmp/perf-%d.map", maps->process.root,
                 maps->process.inner_pid);
  map_file_free(&maps->perf_map);
  return name_file(&maps->perf_map, path, path + strlen(maps->process.root));
}

struct code_maps *code_maps_create(pid_t pid, const struct code_maps_client *client) {
  struct code_maps *maps = calloc(1, sizeof *maps);
  if (!maps) return NULL;
  maps->pid = pid;
  maps->client = *client;
  maps->reader.describer = (struct describer){.process = &maps->process, .client = &maps->client};
  if (open_process(maps)) return maps;
  code_maps_destroy(maps);
  return NULL;
}

void code_maps_destroy(struct code_maps *maps) {
  if (!maps) return;
  for (size_t i = 0; i < maps->dump_count; i++) {
    map_file_free(&maps->dumps[i].file);
    jitdump_free(&maps->dumps[i].parser);
  }
  map_file_free(&maps->perf_map);
  map_reader_free(&maps->reader);
  free(maps);
}

/* One file may be found by several paths, and lose the one that we had. */
static void add_dump(struct code_maps *maps, const char *path, const char *name, bool is_mapped) {
  struct stat found, known;
  if ((is_mapped ? stat : lstat)(path, &found) != 0) return;
  struct map_file *file = NULL;
  for (size_t i = 0; i < maps->dump_count && !file; i++) {
    struct map_file *other = &maps->dumps[i].file;
    if (stat(other->path, &known) != 0) known = other->seen;
    if (strcmp(other->path, path) == 0 ||
        (known.st_dev == found.st_dev && known.st_ino == found.st_ino))
      file = other;
  }
  if (file && !is_mapped) return;
  bool is_new = !file;
  if (is_new && maps->dump_count == MOST_DUMPS) return;
  if (is_new) file = &maps->dumps[maps->dump_count].file;
  if (!name_file(file, path, is_new ? name : file->name)) return;
  file->is_mapped = is_mapped;
  maps->dump_count += is_new;
}

static void add_mapped_dump(void *maps, const char *path, const char *name) {
  add_dump(maps, path, name, true);
}

void code_maps_add_dump(struct code_maps *maps, const char *path) {
  add_dump(maps, path, path, true);
}

/* A JIT should map its dump, which is how perf finds it. Some only give it the usual name. */
static void search_by_name(struct code_maps *maps) {
  const struct writer_process *process = &maps->process;
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, "%s/tmp/jit-%d.dump", process->root, process->inner_pid);
  add_dump(maps, path, path + strlen(process->root), false);
  (void)snprintf(path, sizeof path, "%s/cwd/jit-%d.dump", process->folder, process->inner_pid);
  add_dump(maps, path, strrchr(path, '/') + 1, false);
}

void code_maps_begin_program(struct code_maps *maps) {
  maps->process.born = clock_now();
  maps->process.stat.started_before = clock_read(CLOCK_BOOTTIME);
  search_by_name(maps);
  for (size_t i = 0; i < maps->dump_count; i++)
    map_file_skip(&maps->dumps[i].file, &maps->reader.describer);
  map_file_skip(&maps->perf_map, &maps->reader.describer);
}

static bool open_file(struct code_maps *maps, struct map_file *file) {
  if (maps->reader.is_last && file->offset < file->end) file->is_behind = true;
  return file->path && map_file_open(file, &maps->reader.describer);
}

static void finish_file(struct code_maps *maps, struct map_file *file, bool is_open) {
  if (is_open) {
    map_file_close(file);
    file->counts[TROUBLE_UNFINISHED] = maps->reader.is_last && !file->is_behind &&
                                       file->offset != file->end && !file->counts[TROUBLE_BROKEN];
  }
  map_file_report_troubles(file, &maps->reader.describer);
}

static void read_files(struct code_maps *maps, bool must_search) {
  struct map_file *map = &maps->perf_map;
  bool had_map = map->exists, is_map_open = open_file(maps, map);
  if (must_search || (map->exists && !had_map)) {
    writer_process_each_dump(&maps->process, add_mapped_dump, maps);
    search_by_name(maps);
  }
  for (struct dump *dump = maps->dumps; dump < maps->dumps + maps->dump_count; dump++) {
    bool is_open = open_file(maps, &dump->file);
    if (is_open) read_jitdump(&maps->reader, &dump->file, &dump->parser);
    finish_file(maps, &dump->file, is_open);
  }
  if (is_map_open) read_perf_map(&maps->reader, map);
  finish_file(maps, map, is_map_open);
}

/* A forked child has its parent's code, so it catches up with the parent's files first. */
static bool follow_fork(struct code_maps *maps) {
  maps->perf_map.is_inherited = true;
  for (size_t i = 0; i < maps->dump_count; i++) maps->dumps[i].file.is_inherited = true;
  struct writer_process parent = maps->process, child;
  writer_process_open(&child, 0);
  maps->process.inner_pid = child.inner_pid;
  maps->process.inner_parent = parent.pid;
  read_files(maps, false);
  if (maps->reader.describer.is_paused) return false;
  open_process(maps);
  return true;
}

bool code_maps_poll(struct code_maps *maps, unsigned flags) {
  maps->reader.describer.is_paused = false;
  maps->reader.is_last = false;
  if (!maps->pid && maps->process.pid != getpid() && !follow_fork(maps)) return false;
  maps->reader.is_last = flags & CODE_MAPS_LAST;
  read_files(maps, flags & CODE_MAPS_SEARCH);
  bool is_behind = maps->perf_map.exists && maps->perf_map.is_behind;
  for (size_t i = 0; i < maps->dump_count; i++)
    is_behind |= maps->dumps[i].file.exists && maps->dumps[i].file.is_behind;
  return !is_behind || !maps->reader.describer.is_paused;
}
