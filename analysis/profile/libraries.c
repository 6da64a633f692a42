#include "analysis/profile/libraries.h"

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

static struct mapping **mappings_of(const struct mapping_set *set, size_t *count) {
  *count = set->all.size / sizeof(struct mapping *);
  return (struct mapping **)set->all.data;
}

uint32_t library_row(struct tables *tables, struct shared_library *library) {
  bool fresh;
  uint32_t row = tables_row(tables, ROW_LIBRARY, library->key, &fresh);
  const struct binary *binary = library->binary;
  if (!fresh && library->problem == binary_problem(binary)) return row;
  library->problem = binary_problem(binary);
  struct text build_id = binary_build_id(binary);
  TABLES_RUN(tables, PUT_LIBRARY, sql_integer(row), sql_text(text_of(binary_name(binary))),
             sql_known_text(text_of(binary_path(binary))),
             build_id.size ? sql_blob(build_id.data, build_id.size) : SQL_NULL,
             sql_known_text(text_of(library->problem)));
  return row;
}

void library_note_problem(struct tables *tables, const struct shared_library *library) {
  if (!binary_problem(library->binary)) return;
  char key[32];
  (void)snprintf(key, sizeof key, "library %016" PRIx64, library->key);
  struct buffer text = {0};
  buffer_format(&text, "Code in %s has no names or instructions: %s.", binary_path(library->binary),
                binary_problem(library->binary));
  TABLES_RUN(tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(buffer_string(&text))));
  tables_check_memory(tables, !text.failed);
  buffer_free(&text);
}

static void write_mapping(void *context, struct placement *placement) {
  struct mapping_set *set = context;
  const struct mapping *mapping = (const struct mapping *)placement;
  if (!mapping->row) return;
  TABLES_RUN(set->process->tables, PUT_MAPPING, sql_integer(mapping->row),
             sql_integer(set->process->row),
             sql_integer(library_row(set->process->tables, mapping->library)),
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

static struct shared_library *get_library(struct mapping_set *set,
                                          const struct binary_identity *identity) {
  uint64_t key = key_of(identity);
  struct shared_library *library = map_get_pointer(set->libraries, key);
  if (library) return library;
  struct binary *binary = binary_create(identity);
  if (!tables_check_memory(set->process->tables, binary != NULL)) return NULL;
  library = tables_new_entry(set->process->tables, set->libraries, key, sizeof *library);
  if (library)
    *library = (struct shared_library){key, process_new_key(set->process), .binary = binary};
  else
    binary_destroy(binary);
  return library;
}

static struct mapping *locate(struct mapping_set *set, struct mapping *mapping) {
  if (!mapping || mapping->located) return mapping;
  mapping->located = true;
  binary_locate(mapping->library->binary, set->process->pid, mapping->placement.start);
  library_row(set->process->tables, mapping->library);
  return mapping;
}

static struct mapping *find(const struct mapping_set *set, uint64_t address, uint64_t time) {
  return (struct mapping *)address_map_find(&set->by_address, address, time);
}

struct mapping *mapping_at(struct mapping_set *set, uint64_t address, uint64_t time) {
  return locate(set, find(set, address, time));
}

static void retry_early_symbols(struct mapping_set *set) {
  struct buffer early = set->early_symbols;
  set->early_symbols = (struct buffer){0};
  for (size_t at = 0; at < early.size;) {
    const struct record *record = (const struct record *)(early.data + at);
    mappings_add_symbol(set, record);
    at += record->size;
  }
  buffer_free(&early);
}

bool mappings_add(struct mapping_set *set, const struct record *record) {
  struct tables *tables = set->process->tables;
  struct record_library fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  struct binary_identity identity = {.checksum = fixed.checksum};
  identity.path = cursor_text(&tail);
  identity.build_id = cursor_text(&tail);
  identity.image = cursor_text(&tail);
  if (tail.failed || fixed.end <= fixed.start || fixed.end - fixed.start > MAPPING_MAX_SIZE)
    return false;
  struct shared_library *library = get_library(set, &identity);
  const struct mapping *known = find(set, fixed.start, record->time);
  if (!library || (known && known->library == library && known->bias == fixed.bias)) return true;
  struct mapping *mapping = malloc(sizeof *mapping);
  if (!tables_check_memory(tables,
                           mapping && buffer_reserve(&set->all, sizeof(struct mapping *)))) {
    free(mapping);
    return true;
  }
  *mapping = (struct mapping){{fixed.start, fixed.end, record->time, FOREVER},
                              library,
                              fixed.bias,
                              tables_new_row(tables, ROW_MAPPING),
                              false};
  library->users++;
  set->process->additions++;
  buffer_add(&set->all, (const void *)&mapping, sizeof(struct mapping *));
  tables_check_memory(tables,
                      address_map_add(&set->by_address, &mapping->placement, write_mapping, set));
  if (!tables_are_in_memory(tables) && set->libraries->count <= EAGER_LIBRARIES)
    locate(set, mapping);
  write_mapping(set, &mapping->placement);
  process_note_change(set->process, record->time);
  retry_early_symbols(set);
  return true;
}

bool mappings_remove(struct mapping_set *set, const struct record *record) {
  struct record_library_gone gone;
  if (record_open(record, &gone, sizeof gone).failed) return false;
  /* Its successor may have the very same time. */
  struct mapping *mapping = record->time ? find(set, gone.start, record->time - 1) : NULL;
  if (!mapping) mapping = find(set, gone.start, record->time);
  if (!mapping || mapping->placement.start != gone.start) return true;
  mapping->placement.until = record->time;
  write_mapping(set, &mapping->placement);
  process_note_change(set->process, record->time);
  return true;
}

bool mappings_add_symbol(struct mapping_set *set, const struct record *record) {
  struct record_symbol symbol;
  struct cursor tail = record_open(record, &symbol, sizeof symbol);
  struct text name = cursor_text(&tail);
  if (tail.failed || symbol.category >= CATEGORY_COUNT || symbol.size > MAPPING_MAX_SIZE)
    return false;
  /* A host may know of a library before the recorder has noticed it. */
  struct mapping *mapping = find(set, symbol.address, record->time);
  if (!mapping) mapping = find(set, symbol.address, FOREVER - 1);
  if (mapping) {
    symbol.address -= mapping->bias;
    binary_add_symbol(mapping->library->binary, &symbol, name);
    tables_check_memory(set->process->tables, !binary_failed(mapping->library->binary));
    set->process->epoch = 0;
  } else if (set->early_symbols.size < EARLY_SYMBOLS_SIZE) {
    tables_append(set->process->tables, &set->early_symbols, record, record->size);
  }
  return true;
}

struct mapping *mapping_exporting(struct mapping_set *set, const char *name, uint64_t time,
                                  uint64_t *address) {
  size_t count;
  struct mapping **mappings = mappings_of(set, &count), *found = NULL;
  if (count > EAGER_LIBRARIES) return NULL; /* asking them all would open them all */
  for (size_t i = 0; i < count; i++) {
    if (time < mappings[i]->placement.from || time >= mappings[i]->placement.until) continue;
    if (!binary_exports(locate(set, mappings[i])->library->binary, name, address)) continue;
    if (found) return NULL;
    found = mappings[i];
  }
  return found && *address ? found : NULL;
}

size_t mappings_forget(struct mapping_set *set, uint64_t time) {
  address_map_forget(&set->by_address, time);
  size_t count, kept = 0;
  struct mapping **mappings = mappings_of(set, &count);
  for (size_t i = 0; i < count; i++) {
    if (mappings[i]->placement.until > time) {
      mappings[kept++] = mappings[i];
      continue;
    }
    mappings[i]->library->users--;
    free(mappings[i]);
  }
  set->all.size = kept * sizeof(struct mapping *);
  if (set->libraries->count >= EAGER_LIBRARIES) libraries_forget(set->libraries);
  return kept;
}

void mappings_carry_over(struct mapping_set *set, uint64_t time) {
  size_t count;
  struct mapping **mappings = mappings_of(set, &count);
  for (size_t i = 0; i < count; i++) {
    bool alive = mappings[i]->placement.until > time;
    mappings[i]->row = alive ? tables_new_row(set->process->tables, ROW_MAPPING) : 0;
    write_mapping(set, &mappings[i]->placement);
  }
}

void mappings_free(struct mapping_set *set) {
  mappings_forget(set, FOREVER);
  address_map_free(&set->by_address);
  buffer_free(&set->all);
  buffer_free(&set->early_symbols);
}

void libraries_forget(struct map *libraries) {
  for (struct map_walk walk = map_walk(libraries); map_next(&walk);) {
    struct shared_library *library = walk.value;
    if (library->users) continue;
    binary_destroy(library->binary);
    free(library);
    map_remove_visited(&walk);
  }
}
