#include "vm-plugin/kit/sources.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/map.h"
#include "protocol/base/source_path.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT_BYTES = 8 << 20 };

static char first_folder[PATH_MAX];
static struct process_stat process; /* that loaded the code; in a forked child, an ancestor */

/* By path and version. One with an id of 0 has changed since the start, and so will never count. */
static struct map files;
static size_t kept_bytes;

__attribute__((constructor)) static void note_first_folder(void) {
  if (!getcwd(first_folder, sizeof first_folder)) first_folder[0] = '\0';
}

/* Without /proc, the process is taken to have started now. */
void sources_note_start(void) {
  if (!process_stat_read(0, &process)) process.started_before = clock_read(CLOCK_BOOTTIME);
}

bool source_read(const char *folder, struct text path, struct buffer *text, struct buffer *found,
                 struct stat *facts) {
  bool is_relative = path.size && *path.data != '/';
  if (!folder) folder = *first_folder ? first_folder : ".";
  buffer_reset(found);
  if (is_relative) buffer_format(found, "%s/", folder);
  buffer_add(found, path.data, path.size);
  if (!source_file_read(buffer_string(found), SOURCE_MAX_SIZE, text, facts)) return false;
  char resolved[PATH_MAX];
  if (is_relative && realpath(buffer_string(found), resolved)) {
    buffer_reset(found);
    buffer_add_string(found, resolved);
  }
  return true;
}

/* ---- The source path ---- */

static struct buffer source_path; /* under LOCK_HOSTS */

vmscope_status sources_add_folders(const char *options) {
  lock(LOCK_HOSTS);
  vmscope_status status = source_path_parse(&source_path, options);
  unlock(LOCK_HOSTS);
  return status;
}

void sources_list_folders(struct buffer *folders) {
  lock(LOCK_HOSTS);
  buffer_add(folders, source_path.data, source_path.size);
  unlock(LOCK_HOSTS);
}

struct candidates {
  source_check *check;
  const void *context;
  struct buffer *text, *found;
  struct buffer refused; /* their ids */
};

static bool try_candidate(void *context, const char *path) {
  struct candidates *candidates = context;
  struct stat facts;
  if (!source_read(NULL, text_of(path), candidates->text, candidates->found, &facts)) return false;
  struct text text = buffer_text(candidates->text);
  if (candidates->check(candidates->context, text, &facts)) return true;
  buffer_add(&candidates->refused, &(uint64_t){source_id(text)}, sizeof(uint64_t));
  return false;
}

bool source_search(struct text path, source_check *check, const void *context, struct buffer *text,
                   struct buffer *found) {
  struct candidates candidates = {check, context, text, .found = found};
  struct buffer folders = {0};
  sources_list_folders(&folders);
  bool is_found = source_path_search(buffer_text(&folders), path, try_candidate, &candidates);
  if (is_found) buffer_reset(&candidates.refused);
  for (EACH_ITEM(uint64_t, id, candidates.refused)) {
    char key[64];
    (void)snprintf(key, sizeof key, WRONG_SOURCE_KEY, *id);
    report_note(key, WRONG_SOURCE_NOTE);
  }
  buffer_free(&candidates.refused);
  buffer_free(&folders);
  return is_found;
}

/* ---- Checked files ---- */

static void empty_file(struct checked_file *file) {
  buffer_free(&file->bytes);
  buffer_free(&file->found);
  buffer_free(&file->line_starts);
  *file = (struct checked_file){0};
}

void source_files_forget(void) {
  for (size_t i = 0; i < files.capacity; i++) {
    struct checked_file *file = (struct checked_file *)(uintptr_t)files.entries[i].value;
    if (file) empty_file(file);
    free(file);
  }
  map_free(&files);
  kept_bytes = 0;
}

static bool index_lines(struct checked_file *file) {
  for (uint32_t offset = 0; offset < file->text.size; offset++)
    if (!offset || file->text.data[offset - 1] == '\n')
      buffer_add(&file->line_starts, &offset, sizeof offset);
  return !file->line_starts.failed;
}

static void load(struct checked_file *file, struct text path, source_check *check,
                 const void *context) {
  struct stat facts;
  bool is_read = source_read(NULL, path, &file->bytes, &file->found, &facts);
  file->text = buffer_text(&file->bytes);
  bool is_current = is_read && (check ? check(context, file->text, &facts)
                                      : source_file_predates(&facts, &process));
  if (!is_current && check)
    is_current = source_search(path, check, context, &file->bytes, &file->found);
  file->path = buffer_string(&file->found);
  file->text = buffer_text(&file->bytes);
  if (is_current && index_lines(file))
    file->id = source_id_at(file->text, file->path);
  else
    empty_file(file);
}

const struct checked_file *source_file_find(struct text path, uint64_t version, source_check *check,
                                            const void *context) {
  uint64_t key = hash_bytes(version, path.data, path.size);
  struct checked_file *file = map_get_pointer(&files, key);
  if (file) return file->id ? file : NULL;
  if (kept_bytes > KEPT_BYTES) source_files_forget();
  file = calloc(1, sizeof *file);
  if (!file) return NULL;
  load(file, path, check, context);
  if ((check && !file->id) || !map_put_pointer(&files, key, file)) {
    empty_file(file);
    free(file);
    return NULL;
  }
  kept_bytes += sizeof *file + file->bytes.size + file->line_starts.size;
  return file->id ? file : NULL;
}

uint32_t source_file_line_at(const struct checked_file *file, uint32_t offset) {
  const uint32_t *starts = (const uint32_t *)file->line_starts.data;
  return (uint32_t)PARTITION_POINT(i, ITEM_COUNT(file->line_starts, uint32_t), starts[i] <= offset);
}

struct text source_file_line(const struct checked_file *file, uint32_t line) {
  const uint32_t *starts = (const uint32_t *)file->line_starts.data;
  size_t count = file->line_starts.size / sizeof *starts;
  if (!line || line > count) return text_of("");
  size_t end = line < count ? starts[line] : file->text.size;
  return (struct text){file->text.data + starts[line - 1], end - starts[line - 1]};
}

static uint64_t key_of(uint64_t id) { return hash_word(RECORD_SOURCE, id); }

bool source_refresh(uint64_t id) { return report_refresh(key_of(id)); }

void source_report(uint64_t id, struct text text, const char *path) {
  if (source_refresh(id)) return;
  struct buffer record = {0};
  record_add_source(&record, id, text, path);
  report_retained(key_of(id), RETAIN_WHILE_ROOM, &record);
  buffer_free(&record);
}
