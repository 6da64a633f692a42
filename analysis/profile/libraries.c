/* The libraries of all processes, and where and when each process had them mapped. */
#include "analysis/profile/building.h"

#include "protocol/base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  /* A file is opened as soon as it is reported, while it is surely still there, but not past this
   * many: descriptors are limited. */
  EAGER_LIBRARIES = 256,
  EARLY_SYMBOLS_SIZE = 1 << 20
};
#define MAPPING_MAX_SIZE (UINT64_C(1) << 36)

static struct mapping **mappings_of(const struct builder_stream *stream, size_t *count) {
  *count = stream->mappings.size / sizeof(struct mapping *);
  return (struct mapping **)stream->mappings.data;
}

uint32_t library_row(struct builder *builder, struct library *library) {
  bool fresh;
  uint32_t row = tables_row(builder->tables, ROW_LIBRARY, library->key, &fresh);
  const struct binary *binary = library->binary;
  if (!fresh && library->problem == binary_problem(binary)) return row;
  library->problem = binary_problem(binary);
  struct text build_id = binary_build_id(binary);
  TABLES_RUN(builder->tables, PUT_LIBRARY, sql_integer(row), sql_text(text_of(binary_name(binary))),
             sql_known_text(text_of(binary_path(binary))),
             build_id.size ? sql_blob(build_id.data, build_id.size) : SQL_NULL,
             sql_known_text(text_of(library->problem)));
  return row;
}

void library_note_problem(struct builder *builder, struct library *library) {
  if (!binary_problem(library->binary)) return;
  char key[32];
  (void)snprintf(key, sizeof key, "library %016" PRIx64, library->key);
  struct buffer text = {0};
  buffer_format(&text, "Code in %s has no names or instructions: %s.", binary_path(library->binary),
                binary_problem(library->binary));
  TABLES_RUN(builder->tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(buffer_string(&text))));
  tables_memory(builder->tables, !text.failed);
  buffer_free(&text);
}

static void write_mapping(void *context, struct placement *placement) {
  struct builder_stream *stream = context;
  const struct mapping *mapping = (const struct mapping *)placement;
  if (!mapping->row) return;
  TABLES_RUN(stream->builder->tables, PUT_MAPPING, sql_integer(mapping->row),
             sql_integer(stream->row), sql_integer(library_row(stream->builder, mapping->library)),
             sql_integer(placement->start), sql_integer(placement->end - placement->start),
             sql_integer(mapping->bias), sql_integer(placement->from), sql_end(placement->until));
}

/* Files with one build id share a library only under one name, which is what users know it by. */
static uint64_t key_of(const struct binary_identity *identity) {
  struct text path = identity->path, id = identity->build_id;
  const char *slash = memrchr(path.data, '/', path.size), *name = slash ? slash + 1 : path.data;
  uint64_t key = id.size ? hash_bytes(0, id.data, id.size) : identity->checksum;
  if (!id.size) return hash_bytes(key, path.data, path.size);
  return hash_bytes(key, name, (size_t)(path.data + path.size - name));
}

static struct library *need_library(struct builder *builder,
                                    const struct binary_identity *identity) {
  uint64_t key = key_of(identity);
  struct library *library = map_get_pointer(&builder->libraries, key);
  if (library) return library;
  library = malloc(sizeof *library);
  struct binary *binary = binary_create(identity);
  if (tables_memory(builder->tables,
                    library && binary && map_put_pointer(&builder->libraries, key, library))) {
    *library = (struct library){.key = key, .binary = binary, .serial = ++builder->serial};
    return library;
  }
  binary_destroy(binary);
  free(library);
  return NULL;
}

static struct mapping *locate(struct builder_stream *stream, struct mapping *mapping) {
  if (!mapping || mapping->located) return mapping;
  mapping->located = true;
  binary_locate(mapping->library->binary, stream->pid, mapping->placement.start);
  library_row(stream->builder, mapping->library);
  return mapping;
}

static struct mapping *find(const struct builder_stream *stream, uint64_t address, uint64_t time) {
  return (struct mapping *)address_map_find(&stream->library_map, address, time);
}

struct mapping *mapping_at(struct builder_stream *stream, uint64_t address, uint64_t time) {
  return locate(stream, find(stream, address, time));
}

static void retry_early_symbols(struct builder_stream *stream) {
  struct buffer early = stream->early_symbols;
  stream->early_symbols = (struct buffer){0};
  for (size_t at = 0; at < early.size;) {
    const struct record *record = (const struct record *)(early.data + at);
    libraries_add_symbol(stream, record);
    at += record->size;
  }
  buffer_free(&early);
}

bool libraries_add(struct builder_stream *stream, const struct record *record) {
  struct builder *builder = stream->builder;
  struct record_library fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  struct binary_identity identity = {.checksum = fixed.checksum};
  identity.path = cursor_text(&tail);
  identity.build_id = cursor_text(&tail);
  identity.image = cursor_text(&tail);
  if (tail.failed || fixed.end <= fixed.start || fixed.end - fixed.start > MAPPING_MAX_SIZE)
    return false;
  struct library *library = need_library(builder, &identity);
  const struct mapping *known = find(stream, fixed.start, record->time);
  if (!library || (known && known->library == library && known->bias == fixed.bias)) return true;
  struct mapping *mapping = malloc(sizeof *mapping);
  if (!tables_memory(builder->tables,
                     mapping && buffer_reserve(&stream->mappings, sizeof(struct mapping *)))) {
    free(mapping);
    return true;
  }
  *mapping = (struct mapping){{fixed.start, fixed.end, record->time, FOREVER},
                              library,
                              fixed.bias,
                              tables_new_row(builder->tables, ROW_MAPPING),
                              false};
  library->users++;
  stream->additions++;
  buffer_add(&stream->mappings, (const void *)&mapping, sizeof(struct mapping *));
  tables_memory(builder->tables,
                address_map_add(&stream->library_map, &mapping->placement, write_mapping, stream));
  if (!builder->in_memory && builder->libraries.count <= EAGER_LIBRARIES) locate(stream, mapping);
  write_mapping(stream, &mapping->placement);
  stacks_note_change(stream, record->time);
  retry_early_symbols(stream);
  return true;
}

bool libraries_remove(struct builder_stream *stream, const struct record *record) {
  struct record_library_gone gone;
  if (record_open(record, &gone, sizeof gone).failed) return false;
  /* Its successor may have the very same time. */
  struct mapping *mapping = record->time ? find(stream, gone.start, record->time - 1) : NULL;
  if (!mapping) mapping = find(stream, gone.start, record->time);
  if (!mapping || mapping->placement.start != gone.start) return true;
  mapping->placement.until = record->time;
  write_mapping(stream, &mapping->placement);
  stacks_note_change(stream, record->time);
  return true;
}

bool libraries_add_symbol(struct builder_stream *stream, const struct record *record) {
  struct record_symbol symbol;
  struct cursor tail = record_open(record, &symbol, sizeof symbol);
  struct text name = cursor_text(&tail);
  if (tail.failed || symbol.category >= CATEGORY_COUNT || symbol.size > MAPPING_MAX_SIZE)
    return false;
  /* A host may know of a library before the recorder has noticed it. */
  struct mapping *mapping = find(stream, symbol.address, record->time);
  if (!mapping) mapping = find(stream, symbol.address, FOREVER - 1);
  if (mapping) {
    symbol.address -= mapping->bias;
    binary_add_symbol(mapping->library->binary, &symbol, name);
    tables_memory(stream->builder->tables, !binary_failed(mapping->library->binary));
    stream->era = 0;
  } else if (stream->early_symbols.size < EARLY_SYMBOLS_SIZE) {
    buffer_add(&stream->early_symbols, record, record->size);
    tables_memory(stream->builder->tables, !stream->early_symbols.failed);
  }
  return true;
}

struct mapping *mapping_exporting(struct builder_stream *stream, const char *name, uint64_t time,
                                  uint64_t *address) {
  size_t count;
  struct mapping **mappings = mappings_of(stream, &count), *found = NULL;
  if (count > EAGER_LIBRARIES) return NULL; /* asking them all would open them all */
  for (size_t i = 0; i < count; i++) {
    if (time < mappings[i]->placement.from || time >= mappings[i]->placement.until) continue;
    if (!binary_exports(locate(stream, mappings[i])->library->binary, name, address)) continue;
    if (found) return NULL;
    found = mappings[i];
  }
  return found && *address ? found : NULL;
}

size_t mappings_forget(struct builder_stream *stream, uint64_t time) {
  address_map_forget(&stream->library_map, time);
  size_t count, kept = 0;
  struct mapping **mappings = mappings_of(stream, &count);
  for (size_t i = 0; i < count; i++) {
    if (mappings[i]->placement.until > time) {
      mappings[kept++] = mappings[i];
      continue;
    }
    mappings[i]->library->users--;
    free(mappings[i]);
  }
  stream->mappings.size = kept * sizeof(struct mapping *);
  if (stream->builder->libraries.count >= EAGER_LIBRARIES) libraries_forget(stream->builder);
  return kept;
}

void mappings_carry_over(struct builder_stream *stream, uint64_t time) {
  size_t count;
  struct mapping **mappings = mappings_of(stream, &count);
  for (size_t i = 0; i < count; i++) {
    bool alive = mappings[i]->placement.until > time;
    mappings[i]->row = alive ? tables_new_row(stream->builder->tables, ROW_MAPPING) : 0;
    write_mapping(stream, &mappings[i]->placement);
  }
}

void mappings_free(struct builder_stream *stream) {
  mappings_forget(stream, FOREVER);
  address_map_free(&stream->library_map);
  buffer_free(&stream->mappings);
  buffer_free(&stream->early_symbols);
}

void libraries_forget(struct builder *builder) {
  for (size_t i = 0; i < builder->libraries.capacity;) {
    struct map_entry entry = builder->libraries.entries[i];
    struct library *library = entry.value ? map_get_pointer(&builder->libraries, entry.key) : NULL;
    if (!library || library->users) {
      i++;
      continue;
    }
    binary_destroy(library->binary);
    free(library);
    map_remove(&builder->libraries, entry.key); /* which may move another entry here */
  }
}
