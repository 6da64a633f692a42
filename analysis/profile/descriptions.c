/* Records that samples refer to by id. Each is kept as it came, and written to a file when that
 * first needs it, so a profile holds no function or source that it does not show. */
#include "analysis/profile/building.h"

#include "protocol/base/hash.h"

#include <stdlib.h>

/* Sources and label sets are announced only once, so they are dropped only past this size. */
enum { KEPT_SIZE_LIMIT = 64 << 20 };

struct description {
  uint64_t key;         /* what the tables know its row by */
  uint64_t announced;   /* the latest time */
  uint64_t link;        /* a function's source id as a key; a source id's content as one */
  struct record record; /* and the rest of it */
};

static uint64_t key_of(enum record_kind kind, uint64_t scope, uint64_t id) {
  return hash_word(hash_word(hash_word(0, kind), scope), id);
}

/* Stores a copy in the map's place for `key`. What was there is left to the caller. */
static struct description *keep(struct tables *tables, struct map *map, uint64_t key,
                                const struct record *record) {
  struct description *description = calloc(1, offsetof(struct description, record) + record->size);
  if (!tables_memory(tables, description && map_put_pointer(map, key, description))) {
    free(description);
    return NULL;
  }
  *description = (struct description){.key = key, .announced = record->time};
  memcpy((char *)description + offsetof(struct description, record), record, record->size);
  return description;
}

static struct description *replace(struct tables *tables, struct map *map, uint64_t key,
                                   const struct record *record) {
  struct description *old = map_get_pointer(map, key);
  struct description *description = keep(tables, map, key, record);
  if (description) free(old);
  return description;
}

void descriptions_free(struct map *descriptions) {
  for (size_t i = 0; i < descriptions->capacity; i++)
    if (descriptions->entries[i].value)
      free(map_get_pointer(descriptions, descriptions->entries[i].key));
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
  const struct description *old = map_get_pointer(remarks, key);
  if (old && old->record.size == record->size &&
      memcmp(&old->record + 1, record + 1, record->size - sizeof *record) == 0)
    return true;
  replace(tables, remarks, key, record);
  write_remark(tables, process, record);
  return true;
}

void remarks_write(struct tables *tables, const struct map *remarks, uint32_t process) {
  for (size_t i = 0; i < remarks->capacity; i++) {
    if (!remarks->entries[i].value) continue;
    const struct description *remark = map_get_pointer(remarks, remarks->entries[i].key);
    write_remark(tables, process, &remark->record);
  }
}

/* ---- Functions and sources ---- */

static struct text source_content(const struct record *record, bool *whole) {
  struct record_source source;
  struct cursor tail = record_open(record, &source, sizeof source);
  struct text content = cursor_text(&tail);
  if (whole) *whole = !tail.failed;
  return content;
}

/* Processes that run the same script share its text: a stream's id leads to a bare header, whose
 * link leads to the content. */
static bool add_source(struct builder_stream *stream, const struct record *record) {
  struct builder *builder = stream->builder;
  bool whole;
  struct text content = source_content(record, &whole);
  if (!whole) return false;
  uint64_t key = hash_bytes(0, content.data, content.size);
  if (!map_get(&builder->shared, key)) keep(builder->tables, &builder->shared, key, record);
  uint64_t id = ((const struct record_source *)record)->id;
  struct record header = {sizeof header, RECORD_SOURCE, record->time};
  struct description *alias = replace(builder->tables, &builder->shared,
                                      key_of(RECORD_SOURCE, stream->serial, id), &header);
  if (alias) alias->link = key;
  builder->source_came = true;
  return true;
}

static const struct description *source_of(const struct builder *builder, uint64_t link) {
  const struct description *alias = link ? map_get_pointer(&builder->shared, link) : NULL;
  const struct description *source = alias ? map_get_pointer(&builder->shared, alias->link) : NULL;
  return source && source->record.kind == RECORD_SOURCE ? source : NULL;
}

struct function {
  struct record_function fixed;
  struct text name, file;
};

static bool read_function(const struct record *record, struct function *function) {
  struct cursor tail = record_open(record, &function->fixed, sizeof function->fixed);
  function->name = cursor_text(&tail);
  function->file = cursor_text(&tail);
  return !tail.failed;
}

static void write_function(struct builder *builder, uint32_t row, uint64_t id) {
  const struct description *description =
      map_get_pointer(&builder->shared, key_of(RECORD_FUNCTION, 0, id));
  struct function function = {0};
  uint32_t source_row = 0;
  if (description) read_function(&description->record, &function);
  if (description && description->link) {
    const struct description *source = source_of(builder, description->link);
    if (source) source_row = tables_find_row(builder->tables, ROW_SOURCE, source->key);
    if (source && !source_row)
      source_row = tables_source(builder->tables, source_content(&source->record, NULL));
    if (!source) buffer_add(&builder->lacking_source, &id, sizeof id);
    tables_memory(builder->tables, !builder->lacking_source.failed);
  }
  TABLES_RUN(builder->tables, PUT_FUNCTION, sql_integer(row), sql_known_text(function.name),
             sql_known_text(function.file), sql_known(function.fixed.line),
             sql_known(function.fixed.last_line), sql_known(source_row), SQL_NULL);
}

uint32_t function_row(struct builder *builder, uint64_t id) {
  if (id == 0) return 0;
  const struct description *description =
      map_get_pointer(&builder->shared, key_of(RECORD_FUNCTION, 0, id));
  struct function function;
  if (description && read_function(&description->record, &function) && function.fixed.same_as)
    id = function.fixed.same_as;
  bool fresh;
  uint32_t row = tables_row(builder->tables, ROW_FUNCTION, key_of(RECORD_FUNCTION, 0, id), &fresh);
  if (fresh) write_function(builder, row, id);
  return row;
}

void descriptions_attach_sources(struct builder *builder) {
  if (!builder->source_came) return;
  struct buffer lacking = builder->lacking_source;
  builder->lacking_source = (struct buffer){0};
  builder->source_came = false;
  const uint64_t *ids = (const uint64_t *)lacking.data;
  for (size_t i = 0; i < lacking.size / sizeof *ids; i++)
    write_function(builder, function_row(builder, ids[i]), ids[i]);
  buffer_free(&lacking);
}

static bool differs(struct text later, struct text earlier) {
  return later.size &&
         (later.size != earlier.size || memcmp(later.data, earlier.data, later.size) != 0);
}

static bool add_function(struct builder_stream *stream, const struct record *record) {
  struct builder *builder = stream->builder;
  struct function function, known = {0};
  if (!read_function(record, &function) || function.fixed.id == 0) return false;
  struct record_function *fixed = &function.fixed;
  uint64_t key = key_of(RECORD_FUNCTION, 0, fixed->id);
  struct description *old = map_get_pointer(&builder->shared, key);
  uint64_t link = fixed->source ? key_of(RECORD_SOURCE, stream->serial, fixed->source) : 0;
  if (old) {
    read_function(&old->record, &known);
    if (!link || source_of(builder, old->link)) link = old->link;
    if (!fixed->line) fixed->line = known.fixed.line;
    if (!fixed->last_line) fixed->last_line = known.fixed.last_line;
    if (record->time > old->announced) old->announced = record->time;
    fixed->header.time = old->announced;
    if (link == old->link && !differs(function.name, known.name) &&
        !differs(function.file, known.file) && fixed->line == known.fixed.line &&
        fixed->last_line == known.fixed.last_line)
      return true;
  }
  struct buffer *merged = &builder->scratch;
  buffer_reset(merged);
  record_begin(merged, fixed, sizeof *fixed);
  record_add_text(merged, function.name.size ? function.name : known.name);
  record_add_text(merged, function.file.size ? function.file : known.file);
  record_end(merged, 0);
  if (!tables_memory(builder->tables, !merged->failed)) return true;
  struct description *description =
      replace(builder->tables, &builder->shared, key, (const struct record *)merged->data);
  if (description) description->link = link;
  uint32_t row = tables_find_row(builder->tables, ROW_FUNCTION, key);
  if (row) write_function(builder, row, fixed->id);
  return true;
}

/* ---- Labels ---- */

/* With a row of 0, only checks the record. */
static bool write_labels(struct tables *tables, uint32_t row, const struct record *record) {
  struct record_labels labels;
  struct cursor tail = record_open(record, &labels, sizeof labels);
  for (uint32_t i = 0; i < labels.count && !tail.failed; i++) {
    struct text key = cursor_text(&tail), value = cursor_text(&tail);
    if (row) TABLES_RUN(tables, PUT_LABEL, sql_integer(row), sql_text(key), sql_text(value));
  }
  return !tail.failed;
}

static bool add_labels(struct builder_stream *stream, const struct record *record) {
  struct tables *tables = stream->builder->tables;
  if (!write_labels(tables, 0, record)) return false;
  uint64_t key = key_of(RECORD_LABELS, stream->serial, ((const struct record_labels *)record)->id);
  if (map_get(&stream->descriptions, key)) return true;
  keep(tables, &stream->descriptions, key, record);
  return write_labels(tables, tables_find_row(tables, ROW_LABELS, key), record);
}

static void write_run_labels(struct builder *builder, uint32_t row) {
  for (struct cursor rest = cursor_over(builder->labels.data, builder->labels.size); rest.left;) {
    struct text key = cursor_text(&rest), value = cursor_text(&rest);
    TABLES_RUN(builder->tables, PUT_LABEL, sql_integer(row), sql_text(key), sql_text(value));
  }
}

uint32_t labels_row(struct builder_stream *stream, uint64_t id) {
  if (id == 0 && !stream->builder->labels.size) return 0;
  uint64_t key = key_of(RECORD_LABELS, stream->serial, id);
  bool fresh;
  uint32_t row = tables_row(stream->builder->tables, ROW_LABELS, key, &fresh);
  if (fresh) write_run_labels(stream->builder, row);
  const struct description *labels = fresh ? map_get_pointer(&stream->descriptions, key) : NULL;
  if (labels) write_labels(stream->builder->tables, row, &labels->record);
  return row;
}

bool descriptions_add(struct builder_stream *stream, const struct record *record) {
  switch (record->kind) {
  case RECORD_SOURCE: return add_source(stream, record);
  case RECORD_FUNCTION: return add_function(stream, record);
  default: return add_labels(stream, record);
  }
}

static bool is_needed(const struct description *description, const struct tables *tables,
                      uint64_t time, bool crowded) {
  if (description->announced + ANNOUNCEMENT_LIFE > time) return true;
  switch (description->record.kind) {
  case RECORD_FUNCTION: return tables_find_row(tables, ROW_FUNCTION, description->key);
  case RECORD_LABELS: return !crowded || tables_find_row(tables, ROW_LABELS, description->key);
  default:
    return !crowded || tables_find_row(tables, ROW_SOURCE,
                                       description->link ? description->link : description->key);
  }
}

void descriptions_forget(struct map *descriptions, const struct tables *tables, uint64_t time) {
  size_t size = 0;
  for (size_t i = 0; i < descriptions->capacity; i++) {
    if (!descriptions->entries[i].value) continue;
    const struct description *description =
        map_get_pointer(descriptions, descriptions->entries[i].key);
    size += sizeof *description + description->record.size;
  }
  for (size_t i = 0; i < descriptions->capacity;) {
    struct map_entry entry = descriptions->entries[i];
    struct description *description = entry.value ? map_get_pointer(descriptions, entry.key) : NULL;
    if (!description || is_needed(description, tables, time, size > KEPT_SIZE_LIMIT)) {
      i++;
      continue;
    }
    free(description);
    map_remove(descriptions, entry.key); /* which may move another entry here */
  }
}
