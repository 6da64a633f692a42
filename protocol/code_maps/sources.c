#include "protocol/code_maps/sources.h"

#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/source_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  KEPT_LIMIT = 48 << 20,
  SEARCHED_FUNCTIONS = 256, /* the most that are tried to find the one around a place */
  MARK_SPACING = 1024
};

/* A line and a column in one number, so that positions compare as numbers. */
typedef uint64_t line_column;

static line_column line_column_of(uint32_t line, uint32_t column) {
  return (uint64_t)line << 32 | column;
}

struct known_function {
  line_column start, end; /* `end` is 0 until it is needed, and `start` if the text does not fit */
  uint32_t name_at, name_size;
};

struct source_file {
  bool was_tried;
  uint64_t id;
  struct buffer text;
  struct buffer marks;     /* source_places, to find a line and column from */
  struct buffer functions; /* by their start */
  struct buffer names;
};

static struct source_file *find_file(struct source_files *files, struct text name, bool may_add) {
  uint64_t key = hash_bytes(0, name.data, name.size);
  struct source_file *file = map_get_pointer(&files->by_name, key);
  if (file || !may_add || !name.size) return file;
  file = calloc(1, sizeof *file);
  files->size += 8 * sizeof *file; /* with the first room of its buffers */
  if (file && map_put_pointer(&files->by_name, key, file)) return file;
  free(file);
  return NULL;
}

static struct known_function *functions_of(const struct source_file *file) {
  return (struct known_function *)file->functions.data;
}

/* How many functions start at or before `where`. */
static size_t count_up_to(const struct source_file *file, line_column where) {
  size_t count = file->functions.size / sizeof(struct known_function);
  return PARTITION_POINT(i, count, functions_of(file)[i].start <= where);
}

void source_files_add_function(struct source_files *files, const struct guest_function *function) {
  struct source_file *file = function->column ? find_file(files, function->file, true) : NULL;
  if (!file) return;
  struct known_function added = {line_column_of(function->line, function->column), 0,
                                 (uint32_t)file->names.size, (uint32_t)function->name.size};
  size_t at = count_up_to(file, added.start);
  if (at && functions_of(file)[at - 1].start == added.start) return;
  buffer_add(&file->names, function->name.data, function->name.size);
  if (file->names.failed || !buffer_extend(&file->functions, sizeof added)) return;
  struct known_function *slot = functions_of(file) + at;
  memmove(slot + 1, slot, file->functions.size - (at + 1) * sizeof added);
  *slot = added;
  files->size += sizeof added + added.name_size;
}

/* Marks make finding a place cheap, also in a file that is one long line. */
static bool find_place(struct source_file *file, line_column where, struct source_place *place) {
  *place = (struct source_place){cursor_over(file->text.data, file->text.size), 1, 1};
  if (!file->marks.size) {
    for (struct source_place at = *place; at.rest.left; source_place_advance(&at))
      if (at.rest.left % MARK_SPACING == 0) buffer_add(&file->marks, &at, sizeof at);
  }
  const struct source_place *marks = (const struct source_place *)file->marks.data;
  size_t before = PARTITION_POINT(i, file->marks.size / sizeof *marks,
                                  line_column_of(marks[i].line, marks[i].column) < where);
  if (before) *place = marks[before - 1];
  while (place->rest.left && (line_column_of(place->line, place->column) < where ||
                              ((uint8_t)*place->rest.at & 0xc0) == 0x80))
    source_place_advance(place);
  return line_column_of(place->line, place->column) == where;
}

/* Returns false if the text has no such function. */
static bool measure(struct source_file *file, const struct dialect *dialect,
                    struct known_function *known, struct guest_function *function) {
  function->name = (struct text){file->names.data + known->name_at, known->name_size};
  function->line = (uint32_t)(known->start >> 32);
  function->column = (uint32_t)known->start;
  struct source_place place;
  if (!known->end)
    known->end = find_place(file, known->start, &place) && dialect->skip_function(function, &place)
                     ? line_column_of(place.line, place.column)
                     : known->start;
  function->last_line = (uint32_t)((known->end - 2) >> 32); /* of its last byte */
  function->last_column = (uint32_t)known->end - 1;
  return known->end > known->start;
}

static bool is_absolute(struct text name) {
  return text_has_prefix(name, "/") || text_has_prefix(name, "file:///");
}

static void add_path(struct buffer *path, const struct writer_process *process, struct text name) {
  if (is_absolute(name))
    buffer_add_string(path, process->root);
  else
    buffer_format(path, "%s/cwd/", process->folder);
  source_file_add_name(path, name);
}

/* The absolute path that the process itself would use. */
static void add_own_path(struct buffer *path, const struct writer_process *process,
                         struct text name) {
  if (!is_absolute(name)) {
    char link[sizeof process->folder + sizeof "/cwd"], folder[PATH_MAX];
    (void)snprintf(link, sizeof link, "%s/cwd", process->folder);
    ssize_t size = readlink(link, folder, sizeof folder);
    if (size <= 0) return;
    buffer_format(path, "%.*s/", size > 1 ? (int)size : 0, folder);
    name_take_prefix(&name, "./");
  }
  source_file_add_name(path, name);
}

uint64_t source_text_add_record(struct buffer *record, const struct writer_process *process,
                                struct text name, struct text text) {
  struct buffer path = {0};
  if (name.size) add_own_path(&path, process, name);
  uint64_t id = source_id_at(text, buffer_string(&path));
  record_add_source(record, id, text, buffer_string(&path));
  buffer_free(&path);
  return id;
}

/* We may have more rights than the process, which must not get a file that it could not read. */
bool source_text_read(const struct writer_process *process, struct text name, size_t limit,
                      struct buffer *text) {
  struct buffer path = {0};
  struct stat file;
  add_path(&path, process, name);
  bool is_read = source_file_read(buffer_string(&path), limit, text, &file) &&
                 source_file_predates(&file, &process->stat) &&
                 (!*process->root || file.st_mode & S_IROTH || writer_process_owns(process, &file));
  buffer_free(&path);
  if (!is_read) buffer_free(text);
  return is_read;
}

uint64_t source_files_read(struct source_files *files, const struct writer_process *process,
                           const struct dialect *dialect, struct guest_function *function,
                           struct buffer *record) {
  struct source_file *file = find_file(files, function->file, true);
  if (!file) return 0;
  bool has_extents = dialect && dialect->skip_function;
  if (!file->was_tried && source_text_read(process, function->file, SOURCE_MAX_SIZE, &file->text)) {
    file->id = source_text_add_record(record, process, function->file, buffer_text(&file->text));
    if (!has_extents) buffer_free(&file->text);
    files->size += file->text.size;
  }
  file->was_tried = true;
  if (!has_extents || !file->text.size || !function->column) return file->id;
  line_column start = line_column_of(function->line, function->column);
  size_t count = count_up_to(file, start);
  struct guest_function measured = *function;
  if (!count || functions_of(file)[count - 1].start != start ||
      !measure(file, dialect, &functions_of(file)[count - 1], &measured))
    return 0;
  function->last_line = measured.last_line;
  function->last_column = measured.last_column;
  return file->id;
}

bool source_files_function_at(struct source_files *files, const struct dialect *dialect,
                              struct text name, uint32_t line, uint32_t column,
                              struct guest_function *function) {
  struct source_file *file = find_file(files, name, false);
  if (!file || !file->text.size || !dialect || !dialect->skip_function) return false;
  line_column where = line_column_of(line, column);
  function->file = name;
  for (size_t at = count_up_to(file, where), tried = 0; at-- > 0 && tried < SEARCHED_FUNCTIONS;
       tried++) {
    struct known_function *known = &functions_of(file)[at];
    if (!measure(file, dialect, known, function)) return false;
    if (where < known->end) return true;
  }
  return false;
}

static bool is_blank(char letter) { return is_char_in(letter, " \t\r\n"); }
static bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

bool source_files_has_token_at(struct source_files *files, struct text name, uint32_t line,
                               uint32_t column) {
  struct source_file *file = find_file(files, name, false);
  struct source_place place;
  if (!file || !file->text.size || !find_place(file, line_column_of(line, column), &place))
    return false;
  size_t offset = file->text.size - place.rest.left;
  if (!place.rest.left || !offset) return true;
  char before = file->text.data[offset - 1], after = file->text.data[offset];
  return !(is_blank(before) && is_blank(after)) && !(is_letter(before) && is_letter(after));
}

void source_files_trim(struct source_files *files) {
  if (files->size > KEPT_LIMIT) source_files_free(files);
}

void source_files_free(struct source_files *files) {
  for (size_t i = 0; i < files->by_name.capacity; i++) {
    struct source_file *file = (struct source_file *)(uintptr_t)files->by_name.entries[i].value;
    if (!file) continue;
    buffer_free(&file->text);
    buffer_free(&file->marks);
    buffer_free(&file->functions);
    buffer_free(&file->names);
    free(file);
  }
  map_free(&files->by_name);
  *files = (struct source_files){0};
}
