#include "protocol/code_maps/originals.h"

#include "protocol/base/containers.h"
#include "protocol/base/source_file.h"
#include "protocol/code_maps/sources.h"

#include <stdlib.h>

enum { KEPT_LIMIT = 256 << 20 };

static struct source_map no_map;

static uint64_t key_of(struct text file) { return hash_bytes(0, file.data, file.size); }

static void free_map(struct originals *all, struct source_map *map) {
  if (!map || map == &no_map) return;
  all->size -= map->size;
  source_map_free(map);
  free(map);
}

/* From the last comment that has a line's end to itself: in a string, a quote would follow. */
static struct text find_url(struct text text) {
  struct text found = {0};
  static const char mark[] = "# sourceMappingURL=";
  const char *end = text.data + text.size;
  for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), mark, strlen(mark)));) {
    bool is_comment = at - text.data >= 2 && at[-2] == '/' && is_char_in(at[-1], "/*");
    const char *start = at += strlen(mark);
    while (at < end && !is_char_in(*at, " \t\r\n'\"`*")) at++;
    if (is_comment && (at == end || !is_char_in(*at, "'\"`")))
      found = (struct text){start, (size_t)(at - start)};
  }
  return found;
}

static const char *read_map(struct source_map *map, const struct writer_process *process,
                            struct text file, struct text url) {
  struct buffer json = {0}, path = {0};
  const char *problem = NULL;
  if (text_has_prefix(url, "data:")) {
    if (!source_map_unpack(&json, url)) problem = "its encoding is damaged";
  } else {
    source_map_resolve(&path, file, url);
    file = buffer_text(&path);
    if (!source_text_read(process, file, SOURCE_MAP_MAX_SIZE, &json))
      problem = "it is missing, unreadable, over 64 MB, or newer than the process";
  }
  if (!problem) problem = source_map_parse(map, buffer_text(&json), file);
  buffer_free(&json);
  buffer_free(&path);
  return problem;
}

void originals_meet(struct originals *all, const struct writer_process *process, struct text file,
                    struct text url, struct buffer *note) {
  struct source_map *old = map_get_pointer(&all->by_file, key_of(file));
  if ((old && !url.size) || !map_put_pointer(&all->by_file, key_of(file), &no_map)) return;
  free_map(all, old);
  struct buffer text = {0};
  if (all->is_on && !url.size && source_text_read(process, file, SOURCE_MAP_MAX_SIZE, &text))
    url = find_url(buffer_text(&text));
  struct source_map *map = url.size ? calloc(1, sizeof *map) : NULL;
  if (map) {
    const char *problem = all->size > KEPT_LIMIT ? "other maps already take 256 MB"
                                                 : read_map(map, process, file, url);
    all->size += map->size;
    if (problem || !map_put_pointer(&all->by_file, key_of(file), map)) free_map(all, map);
    if (problem)
      buffer_format(note,
                    "The source map of %.*s was not used, since %s. That file is shown as it runs.",
                    (int)file.size, file.data, problem);
    if (problem && all->bad_count++)
      buffer_format(note, " In all, %zu maps were not used.", all->bad_count);
  }
  buffer_free(&text);
}

const struct source_map *originals_map(const struct originals *all, struct text file) {
  const struct source_map *map = all->size ? map_get_pointer(&all->by_file, key_of(file)) : NULL;
  return map == &no_map ? NULL : map;
}

/* A minifier records the old name where the new one stands, just before the parameters. */
struct original_file *originals_translate(const struct source_map *map,
                                          struct guest_function *function) {
  struct original_place start, other;
  if (!map || !source_map_find(map, function->line, function->column, &start)) return NULL;
  struct guest_function original = {function->name, text_of(start.file->name), .line = start.line};
  if (function->column > function->name.size &&
      source_map_find(map, function->line, function->column - function->name.size, &other) &&
      other.name)
    original.name = text_of(other.name);
  if (source_map_find(map, function->last_line, function->last_column, &other) &&
      other.file == start.file && other.line >= start.line)
    original.last_line = other.line;
  *function = original;
  return start.file;
}

uint64_t originals_read(const struct writer_process *process, struct original_file *file,
                        struct buffer *record) {
  if (file->was_tried) return file->source;
  struct buffer stored = {0};
  bool is_stored = source_text_read(process, text_of(file->name), SOURCE_MAX_SIZE, &stored);
  struct text text = buffer_text(file->text.size ? &file->text : &stored);
  is_stored = is_stored && text_equals(text, buffer_text(&stored));
  if (text.size && text.size <= SOURCE_MAX_SIZE)
    file->source =
        source_text_add_record(record, process, text_of(is_stored ? file->name : ""), text);
  buffer_free(&stored);
  buffer_free(&file->text);
  file->was_tried = true;
  return file->source;
}

void originals_free(struct originals *all) {
  for (struct map_walk walk = map_walk(&all->by_file); map_next(&walk);) free_map(all, walk.value);
  map_free(&all->by_file);
}
