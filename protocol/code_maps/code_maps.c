/* Finds the files of a process, and reads them in an order that lets a jitdump win over a map. */
#include "protocol/code_maps/code_maps.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/code_maps/dialect.h"
#include "protocol/code_maps/jitdump.h"
#include "protocol/code_maps/load.h"
#include "protocol/code_maps/map_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Reads what is new in a jitdump or a perf map, gives each load a time and bytes, and reports it.
 */

/* What the files of one process share. */
struct map_reader {
  struct describer describer;
  struct buffer chunk, memory, linked;
  bool is_last;
};

/* ---- The lines of a perf map ---- */

/* Parses a perf map: lines of START SIZE NAME, the numbers in hexadecimal. The bytes are not
 * trusted. */

enum perf_map_kind {
  PERF_MAP_NOTHING, /* a blank line, or code of no size */
  PERF_MAP_LOAD,
  PERF_MAP_DAMAGED,
  PERF_MAP_TOO_BIG
};

static bool is_space(char letter) { return letter == ' ' || letter == '\t'; }

/* NULs are what is left when a file is emptied under a writer that goes on at its old place. */
static void skip_blanks(struct cursor *cursor) {
  while (cursor->left && (is_space(*cursor->at) || !*cursor->at)) cursor_take(cursor, 1);
}

static int digit_of(char letter) {
  if (letter >= '0' && letter <= '9') return letter - '0';
  letter |= 'a' - 'A';
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

static bool take_number(struct cursor *cursor, uint64_t *number) {
  if (cursor->left > 2 && cursor->at[0] == '0' && (cursor->at[1] == 'x' || cursor->at[1] == 'X'))
    cursor_take(cursor, 2);
  const char *start = cursor->at;
  for (*number = 0; cursor->left && !is_space(*cursor->at); cursor_take(cursor, 1)) {
    int digit = digit_of(*cursor->at);
    if (digit < 0 || *number >> 60) return false;
    *number = *number << 4 | (unsigned)digit;
  }
  bool has_digits = cursor->at > start;
  skip_blanks(cursor);
  return has_digits;
}

/* Reads one line, with or without its end. Sets the address, size and name of `load`; the name
 * points into `line`. */
static enum perf_map_kind perf_map_parse(struct text line, struct load *load) {
  while (line.size && strchr(" \t\r\n", line.data[line.size - 1])) line.size--;
  name_take_prefix(&line, "\uFEFF");
  struct cursor cursor = cursor_over(line.data, line.size);
  skip_blanks(&cursor);
  if (!cursor.left) return PERF_MAP_NOTHING;
  *load = (struct load){0};
  if (!take_number(&cursor, &load->address) || !take_number(&cursor, &load->size) ||
      load->address + load->size < load->address)
    return PERF_MAP_DAMAGED;
  load->name = cursor_take(&cursor, cursor.left);
  return load->size == 0              ? PERF_MAP_NOTHING
         : load->size > CODE_MAX_SIZE ? PERF_MAP_TOO_BIG
                                      : PERF_MAP_LOAD;
}

/* ---- Reading what is new in a file ---- */

enum {
  CHUNK_SIZE = 128 << 10, /* also the longest line of a perf map */
  FILLED_MAX_SIZE = 64 << 10,
  JUMP_MAX_SIZE = 16
};

/* A writer that buffers its lines runs its code before we see them. */
#define WRITER_DELAY (3 * SECOND)
#define LINKING_DELAY SECOND /* how long a load may wait for its code to be put in place */

static struct loaded_code *find_overlap(const struct map_reader *reader, uint64_t address,
                                        uint64_t size) {
  return loaded_find(&reader->describer.loaded, address, size);
}

/* Whether a load takes the place of other code, and not just that of a jump at its end. */
static bool is_replacement(const struct map_reader *reader, const struct load *load) {
  const struct loaded_code *old = find_overlap(reader, load->address, 1);
  uint64_t end = old ? old->address + old->size : 0, load_end = load->address + load->size;
  if (old && old->address < load->address && end - load->address <= JUMP_MAX_SIZE && end < load_end)
    return find_overlap(reader, end, load_end - end);
  return find_overlap(reader, load->address, load->size);
}

/* For an entry that has no time, and ends at the file's offset. New memory gets its name as early
 * as it may have had it. For memory that had another, the entries since the last check are taken to
 * have come evenly, which is exact for the last of them. */
static uint64_t estimate_time(const struct map_reader *reader, const struct map_file *file,
                              bool replaces) {
  uint64_t born = reader->describer.process->born, after = file->written_after;
  if (after <= born) after = born + 1;
  if (!replaces) return after > born + WRITER_DELAY ? after - WRITER_DELAY : born + 1;
  if (file->written_by <= after || file->end <= file->new_offset) return after;
  double part = (double)(file->offset - file->new_offset) / (double)(file->end - file->new_offset);
  return after + (uint64_t)((double)(file->written_by - after) * (part < 1 ? part : 1));
}

static bool copy_memory(struct map_reader *reader, const struct load *load) {
  const struct code_maps_client *client = reader->describer.client;
  buffer_reset(&reader->memory);
  char *bytes = buffer_extend(&reader->memory, load->size);
  return bytes && client->read_memory(client->context, load->address, bytes, load->size);
}

/* A file that is too far ahead of us loses its oldest entries. What they replace must still end. */
static bool drop_if_overdue(struct map_reader *reader, struct map_file *file,
                            const struct load *load) {
  if (!map_file_is_overdue(file)) return false;
  file->counts[TROUBLE_DROPPED]++;
  loaded_make_room(&reader->describer.loaded, reader->describer.client, load->address, load->size,
                   load->time);
  return true;
}

static bool must_pause(const struct map_reader *reader, const struct map_file *file) {
  return reader->describer.is_paused && !map_file_is_overdue(file);
}

/* ---- Jitdumps ---- */

/* After a fork several processes write to one file. Another's code is ours too only if we share its
 * memory, where it may have been patched since. */
static bool is_ours(struct map_reader *reader, const struct map_file *file,
                    const struct jitdump *dump, const struct load *load) {
  const struct writer_process *process = reader->describer.process;
  bool is_parents = file->is_inherited || (pid_t)dump->pid == process->inner_parent;
  if (!load->pid || (pid_t)load->pid == process->inner_pid) return true;
  if (is_parents ? load->time && load->time <= process->born : load->pid == dump->pid) return true;
  return load->bytes.size && copy_memory(reader, load) &&
         loaded_is_alike(reader->memory.data, load->bytes.data, load->size);
}

static void check_time(struct map_reader *reader, struct map_file *file, struct load *load) {
  bool is_too_early = !file->is_inherited &&
                      load->time + SECOND < reader->describer.process->born &&
                      (pid_t)load->pid != reader->describer.process->inner_parent;
  if (load->time && !is_too_early && load->time <= clock_now()) return;
  bool replaces = is_replacement(reader, load);
  file->counts[TROUBLE_CLOCK] += replaces;
  load->time = estimate_time(reader, file, replaces);
}

static void move_code(struct map_reader *reader, struct map_file *file,
                      struct jitdump_record *record) {
  struct loaded_code *found =
      record->old_address + 1 ? find_overlap(reader, record->old_address, 1) : 0;
  struct load *load = &record->load;
  if (!found || found->address != record->old_address ||
      load->address + found->size < load->address) {
    file->counts[TROUBLE_DAMAGED]++;
    return;
  }
  load->size = found->size;
  check_time(reader, file, load);
  describer_report_move(&reader->describer, found, load->address,
                        load->time > found->time ? load->time : found->time + 1);
}

static void use_record(struct map_reader *reader, struct map_file *file, const struct jitdump *dump,
                       struct jitdump_record *record) {
  file->counts[TROUBLE_DAMAGED] += record->kind == JITDUMP_DAMAGED;
  file->counts[TROUBLE_TOO_BIG] += record->kind == JITDUMP_TOO_BIG && file->offset <= file->end;
  if (record->kind != JITDUMP_LOAD && record->kind != JITDUMP_MOVE) return;
  if (!is_ours(reader, file, dump, &record->load)) return;
  if (record->kind == JITDUMP_MOVE) {
    move_code(reader, file, record);
    return;
  }
  file->counts[TROUBLE_LINES] += record->has_lost_lines;
  check_time(reader, file, &record->load);
  if (reader->describer.client->amend) reader->describer.client->amend(&record->load);
  if (!drop_if_overdue(reader, file, &record->load))
    describer_report_load(&reader->describer, &record->load);
}

/* A writer may make its file longer before it fills it. */
static bool is_blank(struct text bytes) {
  enum { COMPARED = 16 };
  static const char zeros[COMPARED];
  return !bytes.data ||
         memcmp(bytes.data, zeros, bytes.size < COMPARED ? bytes.size : COMPARED) == 0;
}

/* LLVM announces code before it has linked it and put it in place, so a load may have zeros for its
 * bytes. They are then taken from memory. Returns false if it is too early for that. */
static bool fill_in_bytes(struct map_reader *reader, struct load *load) {
  if (!is_blank(load->bytes)) return true;
  if (!copy_memory(reader, load) || is_blank(buffer_text(&reader->memory)))
    return reader->is_last || clock_now() - load->time > LINKING_DELAY;
  struct buffer other = reader->linked;
  reader->linked = reader->memory;
  reader->memory = other;
  load->bytes = buffer_text(&reader->linked);
  return true;
}

/* The file is open. Each goes on to its end, or until the describer is paused.
 * A close record ends nothing: the code may still run, and other processes may still write. */
static void read_jitdump(struct map_reader *reader, struct map_file *file, struct jitdump *dump) {
  if (file->has_restarted) jitdump_free(dump);
  file->has_restarted = file->is_behind = false;
  if (!dump->has_header) {
    file->offset = 0;
    dump->shifts_lines = strstr(file->name, JITDUMP_LLVM_FOLDER);
  }
  struct cursor chunk = {0};
  while (file->offset < file->end && !file->counts[TROUBLE_BROKEN]) {
    if ((file->is_behind = must_pause(reader, file))) return;
    if (dump->has_header && map_file_skip_released(file)) chunk = (struct cursor){0};
    struct text bytes = {chunk.at, chunk.left};
    struct jitdump_record record = jitdump_next(dump, bytes);
    if (record.kind == JITDUMP_INCOMPLETE) {
      map_file_read(file, record.size > CHUNK_SIZE ? record.size : CHUNK_SIZE, &reader->chunk);
      chunk = cursor_over(reader->chunk.data, reader->chunk.size);
      bool has_ended = chunk.left < record.size;
      file->counts[TROUBLE_BROKEN] = has_ended && reader->is_last && record.problem;
      file->problem = record.problem;
      if (has_ended) return;
    } else if (record.kind == JITDUMP_BROKEN) {
      if (is_blank(bytes)) file->end = file->offset;
      file->counts[TROUBLE_BROKEN] = !is_blank(bytes);
      file->problem = record.problem;
    } else if (record.kind == JITDUMP_LOAD && !fill_in_bytes(reader, &record.load)) {
      jitdump_unread(dump, &record);
      file->is_behind = true;
      return;
    } else {
      file->offset += record.size;
      cursor_take(&chunk, record.size);
      use_record(reader, file, dump, &record);
    }
  }
}

/* ---- Perf maps ---- */

static void use_line(struct map_reader *reader, struct map_file *file, struct text line) {
  struct load load;
  enum perf_map_kind kind = perf_map_parse(line, &load);
  file->counts[TROUBLE_DAMAGED] += kind == PERF_MAP_DAMAGED;
  file->counts[TROUBLE_TOO_BIG] += kind == PERF_MAP_TOO_BIG;
  if (kind != PERF_MAP_LOAD) return;
  if (reader->describer.client->amend) reader->describer.client->amend(&load);
  const struct loaded_code *old = find_overlap(reader, load.address, load.size);
  if (old && !old->content) return; /* a jitdump has described it, in more detail */
  if (!copy_memory(reader, &load)) {
    file->counts[TROUBLE_GONE]++;
    if (load.size > FILLED_MAX_SIZE || reader->memory.failed) return;
    memset(reader->memory.data, BYTE_NOT_COPIED, load.size);
  }
  load.bytes = (struct text){reader->memory.data, load.size};
  load.content = hash_bytes(load.address, load.name.data, load.name.size);
  load.content = hash_bytes(load.content, load.bytes.data, load.bytes.size) | 1;
  if (old && old->content == load.content) return;
  bool replaces = is_replacement(reader, &load);
  file->counts[TROUBLE_REUSED] += replaces;
  load.time = estimate_time(reader, file, replaces);
  if (!drop_if_overdue(reader, file, &load)) describer_report_load(&reader->describer, &load);
}

static void read_perf_map(struct map_reader *reader, struct map_file *file) {
  struct cursor chunk = {0};
  file->is_behind = false;
  map_file_skip_released(file);
  for (bool is_fresh = false; file->offset < file->end;) {
    if ((file->is_behind = must_pause(reader, file))) return;
    const char *end = chunk.left ? memchr(chunk.at, '\n', chunk.left) : NULL;
    if (!end && !is_fresh) {
      map_file_read(file, CHUNK_SIZE, &reader->chunk);
      chunk = cursor_over(reader->chunk.data, reader->chunk.size);
      is_fresh = true;
      continue;
    }
    if (!end && chunk.left < CHUNK_SIZE) { /* it is read again when the rest has come */
      struct load load;
      struct text line = {chunk.at, chunk.left};
      if (reader->is_last && perf_map_parse(line, &load) == PERF_MAP_LOAD && load.name.size)
        use_line(reader, file, line);
      return;
    }
    struct text line = cursor_take(&chunk, end ? (size_t)(end - chunk.at) + 1 : chunk.left);
    file->offset += line.size;
    use_line(reader, file, line);
    is_fresh = false;
  }
}

static void map_reader_free(struct map_reader *reader) {
  describer_free(&reader->describer);
  buffer_free(&reader->chunk);
  buffer_free(&reader->memory);
  buffer_free(&reader->linked);
}

/* ---- Following the files ---- */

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
  /* From outside: a path to the process's /tmp that outlives it, and a descriptor for that or -1.
   */
  char lasting_folder[32];
  int held_folder;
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

/* A map may be written at exit, when the way to it through the process's root is about to go. */
static void hold_folder(struct code_maps *maps) {
  char path[PATH_SIZE];
  struct stat theirs, ours;
  (void)snprintf(path, sizeof path, "%s/tmp", maps->process.root);
  if (stat(path, &theirs) != 0) return;
  if (stat("/tmp", &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
    strcpy(maps->lasting_folder, "/tmp");
  else if ((maps->held_folder = open(path, O_PATH | O_CLOEXEC)) >= 0)
    (void)snprintf(maps->lasting_folder, sizeof maps->lasting_folder, "/proc/self/fd/%d",
                   maps->held_folder);
}

static void use_held_folder(struct code_maps *maps) {
  char path[PATH_SIZE];
  if (!*maps->lasting_folder || access(maps->process.root, F_OK) == 0) return;
  (void)snprintf(path, sizeof path, "%s/perf-%d.map", maps->lasting_folder,
                 maps->process.inner_pid);
  name_file(&maps->perf_map, path, maps->perf_map.name);
}

struct code_maps *code_maps_create(pid_t pid, const struct code_maps_client *client) {
  struct code_maps *maps = calloc(1, sizeof *maps);
  if (!maps) return NULL;
  maps->pid = pid;
  maps->client = *client;
  maps->reader.describer = (struct describer){.process = &maps->process, .client = &maps->client};
  maps->held_folder = -1;
  bool is_open = open_process(maps);
  if (is_open && pid) hold_folder(maps);
  if (is_open) return maps;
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
  if (maps->held_folder >= 0) close(maps->held_folder);
  free(maps);
}

/* One file may be found by several paths, and lose the one that we had. */
static struct map_file *add_dump(struct code_maps *maps, const char *path, const char *name,
                                 bool is_mapped) {
  struct stat found, known;
  if (stat(path, &found) != 0) return NULL; /* a link to a known file is only one more path */
  struct map_file *file = NULL;
  for (size_t i = 0; i < maps->dump_count && !file; i++) {
    struct map_file *other = &maps->dumps[i].file;
    if (stat(other->path, &known) != 0) known = other->seen;
    if (strcmp(other->path, path) == 0 ||
        (known.st_dev == found.st_dev && known.st_ino == found.st_ino))
      file = other;
  }
  if (file && !is_mapped) return file;
  bool is_new = !file;
  if (is_new && maps->dump_count == MOST_DUMPS) return NULL;
  if (is_new) file = &maps->dumps[maps->dump_count].file;
  if (!name_file(file, path, is_new ? name : file->name)) return NULL;
  file->is_mapped = is_mapped;
  maps->dump_count += is_new;
  return file;
}

static void add_mapped_dump(void *maps, const char *path, const char *name) {
  add_dump(maps, path, name, true);
}

void code_maps_add_temporary(struct code_maps *maps, const char *path) {
  bool is_map = strcmp(path, maps->perf_map.name) == 0;
  struct map_file *file = is_map ? &maps->perf_map : add_dump(maps, path, path, true);
  if (file) map_file_mark_temporary(file);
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
  map_file_release(file);
  map_file_report_troubles(file, &maps->reader.describer);
}

/* A daemon's first process removes the name as it ends, and the others go on writing. */
static bool has_lost_name(struct code_maps *maps) {
  bool has_lost = false;
  for (size_t i = 0; i < maps->dump_count; i++) {
    struct map_file *file = &maps->dumps[i].file;
    if (file->temporary.inode && !file->temporary.was_sought && access(file->path, F_OK) != 0)
      has_lost = file->temporary.was_sought = true;
  }
  return has_lost;
}

static void read_files(struct code_maps *maps, bool must_search) {
  struct map_file *map = &maps->perf_map;
  bool had_map = map->exists, is_map_open = open_file(maps, map);
  if (has_lost_name(maps) || must_search || (map->exists && !had_map)) {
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

bool code_maps_keep_frame_pointers(const struct code_maps *maps) {
  return maps->reader.describer.keeps_frame_pointers;
}

bool code_maps_has_refused(const struct code_maps *maps) {
  for (size_t i = 0; i < maps->dump_count; i++)
    if (maps->dumps[i].file.counts[TROUBLE_REFUSED]) return true;
  return maps->perf_map.counts[TROUBLE_REFUSED];
}

bool code_maps_poll(struct code_maps *maps, unsigned flags) {
  maps->reader.describer.is_paused = false;
  maps->reader.is_last = false;
  if (!maps->pid && maps->process.pid != getpid() && !follow_fork(maps)) return false;
  maps->reader.is_last = flags & CODE_MAPS_LAST;
  if (maps->reader.is_last) use_held_folder(maps);
  read_files(maps, flags & CODE_MAPS_SEARCH);
  bool is_behind = maps->perf_map.exists && maps->perf_map.is_behind;
  for (size_t i = 0; i < maps->dump_count; i++)
    is_behind |= maps->dumps[i].file.exists && maps->dumps[i].file.is_behind;
  return !is_behind || !maps->reader.describer.is_paused;
}
