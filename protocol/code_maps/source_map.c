#include "protocol/code_maps/source_map.h"

#include "protocol/base/containers.h"
#include "protocol/base/query.h"
#include "protocol/code_maps/dialect.h"

#include <jansson.h>
#include <stdlib.h>

#define NONE UINT32_MAX

/* Lines and columns count from 0 here. */
struct segment {
  uint32_t line, column;
  uint32_t file, original_line, name; /* `file` and `name` may be NONE */
};

/* ---- URLs ---- */

static int base64_digit(char letter) {
  if (letter >= 'A' && letter <= 'Z') return letter - 'A';
  if (letter >= 'a' && letter <= 'z') return letter - 'a' + 26;
  if (letter >= '0' && letter <= '9') return letter - '0' + 52;
  return letter == '+' ? 62 : letter == '/' ? 63 : -1;
}

static void add_unescaped(struct buffer *out, struct text text) {
  size_t start = out->size;
  buffer_add(out, text.data, text.size);
  if (!*buffer_string(out)) return;
  query_unescape(out->data + start);
  out->size = start + strlen(out->data + start);
}

bool source_map_unpack(struct buffer *json, struct text url) {
  const char *comma = memchr(url.data, ',', url.size);
  if (!comma) return false;
  struct text kind = {url.data, (size_t)(comma - url.data)};
  struct text data = {comma + 1, url.size - kind.size - 1};
  if (!name_take_suffix(&kind, ";base64")) {
    add_unescaped(json, data);
    return true;
  }
  for (size_t i = 0, bits = 0, count = 0; i < data.size && data.data[i] != '='; i++) {
    int digit = base64_digit(data.data[i]);
    if (digit < 0) return false;
    bits = bits << 6 | (unsigned)digit;
    if ((count += 6) >= 8) buffer_add(json, &(uint8_t){bits >> (count -= 8)}, 1);
  }
  return true;
}

static bool has_scheme(struct text url) {
  for (size_t i = 0; i < url.size && url.data[i] != '/'; i++)
    if (url.data[i] == ':') return true;
  return false;
}

/* The length of a path up to and with its last slash. */
static size_t folder_size(struct text path) {
  while (path.size && path.data[path.size - 1] != '/') path.size--;
  return path.size;
}

void source_map_resolve(struct buffer *path, struct text base, struct text url) {
  if (!name_take_prefix(&url, "file://") && has_scheme(url)) {
    buffer_add(path, url.data, url.size);
    return;
  }
  struct text folder = text_cut(base, text_has_prefix(url, "/") ? 0 : folder_size(base));
  for (;;) {
    if (folder.size > 1 && name_take_prefix(&url, "../"))
      folder.size = folder_size(text_cut(folder, folder.size - 1));
    else if (!name_take_prefix(&url, "./"))
      break;
  }
  if (name_take_prefix(&folder, "file://"))
    add_unescaped(path, folder);
  else
    buffer_add(path, folder.data, folder.size);
  add_unescaped(path, url);
}

/* ---- Parsing ---- */

static struct text text_in(const json_t *string) {
  return json_is_string(string)
             ? (struct text){json_string_value(string), json_string_length(string)}
             : text_of("");
}

static bool add_files(struct source_map *map, const json_t *part, struct text path) {
  const json_t *sources = json_object_get(part, "sources");
  struct text root = text_in(json_object_get(part, "sourceRoot"));
  for (size_t i = 0; i < json_array_size(sources); i++) {
    struct original_file *file = buffer_extend(&map->files, sizeof *file);
    if (!file) return false;
    struct text source = text_in(json_array_get(sources, i));
    struct text content = text_in(json_array_get(json_object_get(part, "sourcesContent"), i));
    if (!source.size) continue;
    struct buffer url = {0}, name = {0};
    buffer_add(&url, root.data, root.size);
    if (root.size && root.data[root.size - 1] != '/') buffer_add_string(&url, "/");
    buffer_add(&url, source.data, source.size);
    source_map_resolve(&name, path, buffer_text(&url));
    struct text shown = dialect_hide_data(text_of(buffer_string(&name)), &url);
    file->name = strndup(shown.data, shown.size);
    buffer_add(&file->text, content.data, content.size);
    map->size += sizeof *file + name.size + content.size;
    buffer_free(&url);
    buffer_free(&name);
  }
  return true;
}

static bool add_names(struct source_map *map, const json_t *names) {
  for (size_t i = 0; i < json_array_size(names); i++) {
    char **name = buffer_extend(&map->names, sizeof *name);
    if (!name) return false;
    *name = strdup(text_in(json_array_get(names, i)).data);
    map->size += sizeof *name + json_string_length(json_array_get(names, i));
  }
  return true;
}

/* Adds a variable-length number to `sum`, which must stay in range. */
static bool take_change(struct cursor *cursor, int64_t *sum) {
  enum { MORE = 32, BITS = 5, MOST_BITS = 35 };
  int64_t value = 0;
  for (int shift = 0, digit = MORE; digit & MORE; shift += BITS) {
    digit = base64_digit((char)cursor_u8(cursor));
    if (digit < 0 || shift == MOST_BITS) return false;
    value |= (int64_t)(digit % MORE) << shift;
  }
  *sum += value & 1 ? -(value >> 1) : value >> 1;
  return *sum >= 0 && *sum < INT32_MAX;
}

static bool is_in_segment(const struct cursor *cursor) {
  return cursor->left && !is_char_in(*cursor->at, ",;");
}

/* `first` has the line and column where the part begins, and its first file and name. */
static bool add_segments(struct source_map *map, struct text mappings, struct segment first) {
  enum { COLUMN, FILE_INDEX, LINE, ORIGINAL_COLUMN, NAME, FIELD_COUNT };
  int64_t fields[FIELD_COUNT] = {first.column, first.file, 0, 0, first.name};
  uint32_t line = first.line;
  for (struct cursor cursor = cursor_over(mappings.data, mappings.size); cursor.left;) {
    size_t count = 0;
    while (is_in_segment(&cursor))
      if (count == FIELD_COUNT || !take_change(&cursor, &fields[count++])) return false;
    struct segment segment = {line, fields[COLUMN], count > FILE_INDEX ? fields[FILE_INDEX] : NONE,
                              fields[LINE], count > NAME ? fields[NAME] : NONE};
    if (count > FILE_INDEX &&
        (count <= ORIGINAL_COLUMN || segment.file >= ITEM_COUNT(map->files, struct original_file)))
      return false;
    if (count) buffer_add(&map->segments, &segment, sizeof segment);
    if (cursor_u8(&cursor) != ';') continue;
    line++;
    fields[COLUMN] = 0;
  }
  return true;
}

/* A map is one part, or has sections that each hold one. */
static const char *add_part(struct source_map *map, const json_t *part, const json_t *offset,
                            struct text path) {
  const json_t *mappings = json_object_get(part, "mappings");
  if (!json_is_string(mappings) || !json_is_array(json_object_get(part, "sources")))
    return "it lacks its sources or mappings";
  struct segment first = {json_integer_value(json_object_get(offset, "line")),
                          json_integer_value(json_object_get(offset, "column")),
                          ITEM_COUNT(map->files, struct original_file),
                          .name = ITEM_COUNT(map->names, char *)};
  bool has_room = add_files(map, part, path) && add_names(map, json_object_get(part, "names"));
  if (has_room && !add_segments(map, text_in(mappings), first)) return "its mappings are damaged";
  return has_room && !map->segments.failed ? NULL : "there is no memory for it";
}

DEFINE_ORDER(compare_segments, struct segment, RISING(line), RISING(column), RISING(original_line));

const char *source_map_parse(struct source_map *map, struct text json, struct text path) {
  name_take_prefix(&json, "\uFEFF");
  name_take_prefix(&json, ")]}'");
  json_t *whole = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
  if (!whole) return "it is not JSON";
  const json_t *sections = json_object_get(whole, "sections");
  const char *problem = json_is_array(sections) ? NULL : add_part(map, whole, NULL, path);
  for (size_t i = 0; !problem && i < json_array_size(sections); i++) {
    const json_t *section = json_array_get(sections, i);
    problem =
        add_part(map, json_object_get(section, "map"), json_object_get(section, "offset"), path);
  }
  json_decref(whole);
  if (problem || !map->segments.size) return problem;
  qsort(map->segments.data, ITEM_COUNT(map->segments, struct segment), sizeof(struct segment),
        compare_segments);
  map->size += map->segments.size;
  return NULL;
}

bool source_map_find(const struct source_map *map, uint32_t line, uint32_t column,
                     struct original_place *place) {
  const struct segment *all = ITEMS(map->segments, struct segment);
  size_t count = ITEM_COUNT(map->segments, struct segment);
  size_t past = PARTITION_POINT(
      i, count, all[i].line < line - 1 || (all[i].line == line - 1 && all[i].column < column));
  size_t at = column ? past - 1 : past;
  if (at >= count || all[at].line != line - 1 || all[at].file == NONE) return false;
  bool has_name = all[at].column + 1 == column && all[at].name < ITEM_COUNT(map->names, char *);
  *place = (struct original_place){ITEMS(map->files, struct original_file) + all[at].file,
                                   all[at].original_line + 1,
                                   has_name ? ITEMS(map->names, char *)[all[at].name] : NULL};
  return place->file->name;
}

void source_map_free(struct source_map *map) {
  for (EACH_ITEM(struct original_file, file, map->files)) {
    free(file->name);
    buffer_free(&file->text);
  }
  for (EACH_ITEM(char *, name, map->names)) free(*name);
  buffer_free(&map->segments);
  buffer_free(&map->files);
  buffer_free(&map->names);
  map->size = 0;
}
