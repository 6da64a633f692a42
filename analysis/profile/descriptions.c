#include "analysis/profile/descriptions.h"

#include "protocol/base/source_file.h"

#include <stdlib.h>

/* Sources and label sets are announced only once, so they are dropped only past this size. */
enum { KEPT_SIZE_LIMIT = 64 << 20 };

struct kept_record {
  uint64_t key;         /* what the tables know its row by */
  uint64_t announced;   /* the latest time at which it came */
  uint64_t link;        /* a key: of a function's source id, or of a source id's content */
  struct record record; /* and the rest of it */
};

static uint64_t key_of(enum record_kind kind, uint64_t scope, uint64_t id) {
  return hash_word(hash_word(hash_word(0, kind), scope), id);
}

/* Stores a copy of the record under `key`, and frees what was there. */
static struct kept_record *store(struct tables *tables, struct map *map, uint64_t key,
                                 const struct record *record) {
  size_t record_offset = offsetof(struct kept_record, record);
  struct kept_record *old = map_get_pointer(map, key);
  struct kept_record *description =
      tables_new_entry(tables, map, key, record_offset + record->size);
  if (!description) return NULL;
  *description = (struct kept_record){.key = key, .announced = record->time};
  memcpy((char *)description + record_offset, record, record->size);
  free(old);
  return description;
}

void descriptions_free(struct map *descriptions) {
  for (struct map_walk walk = map_walk(descriptions); map_next(&walk);) free(walk.value);
  map_free(descriptions);
}

/* ---- Properties and notes ---- */

static void write_remark(struct tables *tables, uint32_t process, const struct record *record) {
  struct record header;
  struct cursor tail = record_open(record, &header, sizeof header);
  struct text key = cursor_text(&tail), value = cursor_text(&tail);
  bool note = record->kind == RECORD_NOTE;
  if (value.size)
    TABLES_RUN(tables, note ? PUT_NOTE : PUT_PROPERTY, sql_integer(process), sql_text(key),
               sql_text(value));
  else
    TABLES_RUN(tables, note ? DELETE_NOTE : DELETE_PROPERTY, sql_integer(process), sql_text(key));
}

bool remarks_add(struct tables *tables, struct map *remarks, uint32_t process,
                 const struct record *record) {
  struct record header;
  struct cursor tail = record_open(record, &header, sizeof header);
  struct text name = cursor_text(&tail);
  cursor_text(&tail);
  if (tail.failed) return false;
  uint64_t key = hash_bytes(record->kind, name.data, name.size);
  const struct kept_record *old = map_get_pointer(remarks, key);
  if (old && old->record.size == record->size &&
      memcmp(&old->record + 1, record + 1, record->size - sizeof *record) == 0)
    return true;
  store(tables, remarks, key, record);
  write_remark(tables, process, record);
  return true;
}

void remarks_carry_over(struct tables *tables, struct map *remarks, uint32_t process) {
  for (struct map_walk walk = map_walk(remarks); map_next(&walk);)
    write_remark(tables, process, &((struct kept_record *)walk.value)->record);
}

/* ---- Functions and sources ---- */

static struct text source_content(const struct record *record, bool *whole) {
  struct record_source source;
  struct cursor tail = record_open(record, &source, sizeof source);
  struct text content = cursor_text(&tail);
  if (whole) *whole = !tail.failed;
  return content;
}

static bool read_source_path(const struct record *record, struct text *path) {
  struct record_source source;
  struct cursor tail = record_open(record, &source, sizeof source);
  cursor_text(&tail);
  *path = cursor_text(&tail);
  return !tail.failed;
}

/* Processes that run the same script share its text: a stream's id leads to a header with only the
 * path after it, whose link leads to the content. */
bool functions_add_source(struct function_set *functions, uint64_t stream,
                          const struct record *record) {
  bool whole;
  struct text content = source_content(record, &whole);
  if (!whole) return false;
  uint64_t key = source_id(content);
  if (!map_get(&functions->descriptions, key))
    store(functions->tables, &functions->descriptions, key, record);
  uint64_t id = ((const struct record_source *)record)->id;
  struct record header = {.kind = RECORD_SOURCE, .time = record->time};
  struct buffer *short_record = &functions->scratch;
  struct text path;
  buffer_reset(short_record);
  record_begin(short_record, &header, sizeof header);
  if (read_source_path(record, &path)) record_add_text(short_record, path);
  record_end(short_record, 0);
  if (!tables_check_memory(functions->tables, !short_record->failed)) return true;
  struct kept_record *alias =
      store(functions->tables, &functions->descriptions, key_of(RECORD_SOURCE, stream, id),
            (const struct record *)short_record->data);
  if (alias) alias->link = key;
  functions->has_new_source = true;
  return true;
}

static const struct kept_record *source_of(const struct function_set *functions, uint64_t link) {
  const struct kept_record *alias = link ? map_get_pointer(&functions->descriptions, link) : NULL;
  const struct kept_record *source =
      alias ? map_get_pointer(&functions->descriptions, alias->link) : NULL;
  return source && source->record.kind == RECORD_SOURCE ? source : NULL;
}

struct function_fields {
  struct record_function fixed;
  struct text name, file;
};

static bool read_function(const struct record *record, struct function_fields *function) {
  struct cursor tail = record_open(record, &function->fixed, sizeof function->fixed);
  function->name = cursor_text(&tail);
  function->file = cursor_text(&tail);
  return !tail.failed;
}

/* `link` leads to a source that has come. */
static void write_real_path(struct function_set *functions, uint64_t link, struct text file) {
  const struct kept_record *alias = map_get_pointer(&functions->descriptions, link);
  struct record header;
  struct cursor tail = record_open(&alias->record, &header, sizeof header);
  struct text path = cursor_text(&tail);
  if (!tail.failed && !text_equals(path, file))
    tables_real_path(functions->tables, alias->link, file, path);
}

static void write_function(struct function_set *functions, uint32_t row, uint64_t id) {
  const struct kept_record *description =
      map_get_pointer(&functions->descriptions, key_of(RECORD_FUNCTION, 0, id));
  struct function_fields function = {0};
  uint32_t source_row = 0;
  if (description) read_function(&description->record, &function);
  if (description && description->link) {
    const struct kept_record *source = source_of(functions, description->link);
    if (source) source_row = tables_find_row(functions->tables, ROW_SOURCE, source->key);
    if (source && !source_row)
      source_row = tables_source(functions->tables, source_content(&source->record, NULL));
    if (source) write_real_path(functions, description->link, function.file);
    if (!source) tables_append(functions->tables, &functions->lacking_source, &id, sizeof id);
  }
  TABLES_RUN(functions->tables, PUT_FUNCTION, sql_integer(row), sql_known_text(function.name),
             sql_known_text(function.file), sql_known(function.fixed.line),
             sql_known(function.fixed.last_line), sql_known(source_row), SQL_NULL);
}

uint32_t function_row(struct function_set *functions, uint64_t id) {
  if (id == 0) return 0;
  const struct kept_record *description =
      map_get_pointer(&functions->descriptions, key_of(RECORD_FUNCTION, 0, id));
  struct function_fields function;
  if (description && read_function(&description->record, &function) && function.fixed.same_as)
    id = function.fixed.same_as;
  bool fresh;
  uint32_t row =
      tables_row(functions->tables, ROW_FUNCTION, key_of(RECORD_FUNCTION, 0, id), &fresh);
  if (fresh) write_function(functions, row, id);
  return row;
}

void functions_attach_sources(struct function_set *functions) {
  if (!functions->has_new_source) return;
  struct buffer lacking = functions->lacking_source;
  functions->lacking_source = (struct buffer){0};
  functions->has_new_source = false;
  for (EACH_ITEM(uint64_t, id, lacking))
    write_function(functions, function_row(functions, *id), *id);
  buffer_free(&lacking);
}

static bool differs(struct text later, struct text earlier) {
  return later.size && !text_equals(later, earlier);
}

bool functions_add(struct function_set *functions, uint64_t stream, const struct record *record) {
  struct function_fields function, known = {0};
  if (!read_function(record, &function) || function.fixed.id == 0) return false;
  struct record_function *fixed = &function.fixed;
  uint64_t key = key_of(RECORD_FUNCTION, 0, fixed->id);
  struct kept_record *old = map_get_pointer(&functions->descriptions, key);
  uint64_t link = fixed->source ? key_of(RECORD_SOURCE, stream, fixed->source) : 0;
  if (old) {
    read_function(&old->record, &known);
    if (!link || source_of(functions, old->link)) link = old->link;
    if (!fixed->line) fixed->line = known.fixed.line;
    if (!fixed->last_line) fixed->last_line = known.fixed.last_line;
    if (record->time > old->announced) old->announced = record->time;
    fixed->header.time = old->announced;
    if (link == old->link && !differs(function.name, known.name) &&
        !differs(function.file, known.file) && fixed->line == known.fixed.line &&
        fixed->last_line == known.fixed.last_line)
      return true;
  }
  struct buffer *merged = &functions->scratch;
  buffer_reset(merged);
  record_begin(merged, fixed, sizeof *fixed);
  record_add_text(merged, function.name.size ? function.name : known.name);
  record_add_text(merged, function.file.size ? function.file : known.file);
  record_end(merged, 0);
  if (!tables_check_memory(functions->tables, !merged->failed)) return true;
  struct kept_record *description =
      store(functions->tables, &functions->descriptions, key, (const struct record *)merged->data);
  if (description) description->link = link;
  uint32_t row = tables_find_row(functions->tables, ROW_FUNCTION, key);
  if (row) write_function(functions, row, fixed->id);
  return true;
}

void functions_free(struct function_set *functions) {
  descriptions_free(&functions->descriptions);
  buffer_free(&functions->lacking_source);
  buffer_free(&functions->scratch);
}

/* ---- Labels ---- */

/* Writes up to `count` pairs of key and value; with a row of 0, only checks them. */
static bool write_pairs(struct tables *tables, uint32_t row, struct cursor pairs, size_t count) {
  for (; count && pairs.left; count--) {
    struct text key = cursor_text(&pairs), value = cursor_text(&pairs);
    if (row) TABLES_RUN(tables, PUT_LABEL, sql_integer(row), sql_text(key), sql_text(value));
  }
  return !count && !pairs.failed;
}

static bool write_labels(struct tables *tables, uint32_t row, const struct record *record) {
  struct record_labels labels;
  struct cursor tail = record_open(record, &labels, sizeof labels);
  return write_pairs(tables, row, tail, labels.count);
}

bool labels_add(struct label_sets *sets, const struct record *record) {
  struct tables *tables = sets->process->tables;
  if (!write_labels(tables, 0, record)) return false;
  uint64_t id = ((const struct record_labels *)record)->id;
  uint64_t key = key_of(RECORD_LABELS, sets->process->serial, id);
  if (map_get(&sets->descriptions, key)) return true;
  store(tables, &sets->descriptions, key, record);
  return write_labels(tables, tables_find_row(tables, ROW_LABELS, key), record);
}

uint32_t labels_row(struct label_sets *sets, uint64_t id) {
  if (id == 0 && !sets->of_run->size) return 0;
  struct tables *tables = sets->process->tables;
  uint64_t key = key_of(RECORD_LABELS, sets->process->serial, id);
  bool fresh;
  uint32_t row = tables_row(tables, ROW_LABELS, key, &fresh);
  if (!fresh) return row;
  write_pairs(tables, row, cursor_over(sets->of_run->data, sets->of_run->size), SIZE_MAX);
  const struct kept_record *labels = map_get_pointer(&sets->descriptions, key);
  if (labels) write_labels(tables, row, &labels->record);
  return row;
}

/* ---- Forgetting ---- */

static bool is_needed(const struct kept_record *description, const struct tables *tables,
                      uint64_t time, bool is_over_limit) {
  if (description->announced + ANNOUNCEMENT_LIFE > time) return true;
  switch (description->record.kind) {
  case RECORD_FUNCTION: return tables_find_row(tables, ROW_FUNCTION, description->key);
  case RECORD_LABELS:
    return !is_over_limit || tables_find_row(tables, ROW_LABELS, description->key);
  default:
    return !is_over_limit ||
           tables_find_row(tables, ROW_SOURCE,
                           description->link ? description->link : description->key);
  }
}

void descriptions_forget(struct map *descriptions, const struct tables *tables, uint64_t time) {
  size_t size = 0;
  for (struct map_walk walk = map_walk(descriptions); map_next(&walk);)
    size += sizeof(struct kept_record) + ((struct kept_record *)walk.value)->record.size;
  for (struct map_walk walk = map_walk(descriptions); map_next(&walk);) {
    if (is_needed(walk.value, tables, time, size > KEPT_SIZE_LIMIT)) continue;
    free(walk.value);
    map_remove_visited(&walk);
  }
}
