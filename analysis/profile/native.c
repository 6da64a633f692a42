#include "analysis/profile/native.h"

#include "analysis/profile/format.h"
#include "protocol/base/source_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Libraries and mappings ---- */

enum {
  /* A file is opened as soon as it is reported, while it is surely still there, but not past this
   * many: descriptors are limited. */
  EAGER_LIBRARIES = 256,
  EARLY_SYMBOLS_SIZE = 1 << 20
};
#define MAPPING_MAX_SIZE (UINT64_C(1) << 36)

static uint32_t library_row(struct tables *tables, struct shared_library *library) {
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

/* The note is "BEFORE PATH AFTER: CAUSE.". A library has one of each `kind`. */
static void put_note(struct tables *tables, const char *kind, const struct shared_library *library,
                     const char *before, const char *after, struct text cause) {
  char key[48];
  (void)snprintf(key, sizeof key, "%s %016" PRIx64, kind, library->key);
  struct buffer text = {0};
  buffer_format(&text, "%s %s%s: %.*s.", before, binary_path(library->binary), after,
                (int)cause.size, cause.data);
  TABLES_RUN(tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(buffer_string(&text))));
  tables_check_memory(tables, !text.failed);
  buffer_free(&text);
}

/* To be called when a sample needs the library: adds a note if something of it cannot be read. */
static void library_note_problem(struct tables *tables, const struct shared_library *library) {
  const char *problem = binary_problem(library->binary);
  struct text cause = problem ? text_of(problem) : binary_debug_problem(library->binary);
  if (cause.size)
    put_note(tables, "library", library, "Code in",
             problem ? " has no names or instructions" : " may lack names, lines or callers",
             cause);
}

/* To be called when a sample falls in code of the library that has no name. */
static void library_note_package(struct tables *tables, const struct shared_library *library) {
  const char *package = binary_debug_package(library->binary);
  if (!*package) return;
  struct buffer key = {0};
  buffer_format(&key, "debug package of %s", binary_path(library->binary));
  TABLES_RUN(tables, PUT_PROPERTY, sql_integer(0), sql_text(buffer_text(&key)),
             sql_text(text_of(package)));
  tables_check_memory(tables, !key.failed);
  buffer_free(&key);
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
  for (EACH_RECORD(record, early.data, early.size)) mappings_add_symbol(set, record);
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
  *mapping = (struct mapping){{fixed.start, fixed.end, record->time, .until = FOREVER},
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
  struct mapping *found = NULL;
  /* Asking them all would open them all. */
  if (ITEM_COUNT(set->all, struct mapping *) > EAGER_LIBRARIES) return NULL;
  for (EACH_ITEM(struct mapping *, mapping, set->all)) {
    if (time < (*mapping)->placement.from || time >= (*mapping)->placement.until) continue;
    if (!binary_exports(locate(set, *mapping)->library->binary, name, address)) continue;
    if (found) return NULL;
    found = *mapping;
  }
  return found && *address ? found : NULL;
}

/* Returns whether the function is to get a frame after the `count` that it has called. */
static bool adopt_callees(struct mapping_set *set, uint64_t address, uint64_t time,
                          struct frame *frames, size_t count) {
  struct mapping *mapping = mapping_at(set, address, time);
  if (!mapping || !count) return false;
  struct binary *binary = mapping->library->binary;
  struct native_piece function = binary_piece(binary, address - mapping->bias);
  if (!function.has_guest_name) return false;
  bool has_frame = false;
  for (size_t i = count; i-- > 0 && frames[i].kind == FRAME_ADDRESS;) {
    uint64_t at = frames[i].value - (frames[i].flags & FRAME_RETURN ? 1 : 0);
    if (find(set, at, time) != mapping) break;
    struct native_piece piece = binary_piece(binary, at - mapping->bias);
    if (i == count - 1) has_frame = piece.start == function.start;
    if (!piece.named) frames[i].flags |= FRAME_MACHINERY;
  }
  return !has_frame;
}

size_t mappings_copy_frames(struct mapping_set *set, const struct record_sample *sample,
                            struct frame *frames) {
  const struct frame *given = (const struct frame *)(sample + 1);
  size_t count = 0;
  for (const struct frame *frame = given; frame < given + sample->frame_count; frame++)
    if (!(frame->flags & FRAME_CALLED_BY_GUEST) ||
        adopt_callees(set, frame->value, sample->header.time, frames, count))
      frames[count++] = *frame;
  return count;
}

bool mappings_await(struct mapping_set *set, struct downloads *downloads,
                    const struct record_sample *sample) {
  const struct frame *frames = (const struct frame *)(sample + 1);
  bool awaits = false;
  for (const struct frame *frame = frames; frame < frames + sample->frame_count; frame++) {
    struct mapping *mapping =
        frame->kind == FRAME_ADDRESS ? mapping_at(set, frame->value, sample->header.time) : NULL;
    if (mapping && binary_awaits(mapping->library->binary, downloads)) awaits = true;
  }
  return awaits;
}

size_t mappings_forget(struct mapping_set *set, uint64_t time) {
  address_map_forget(&set->by_address, time);
  size_t kept = 0;
  for (EACH_ITEM(struct mapping *, mapping, set->all)) {
    if ((*mapping)->placement.until > time) {
      ITEMS(set->all, struct mapping *)[kept++] = *mapping;
      continue;
    }
    (*mapping)->library->users--;
    free(*mapping);
  }
  set->all.size = kept * sizeof(struct mapping *);
  if (set->libraries->count >= EAGER_LIBRARIES) libraries_forget(set->libraries);
  return kept;
}

void mappings_carry_over(struct mapping_set *set, uint64_t time) {
  for (EACH_ITEM(struct mapping *, mapping, set->all)) {
    bool alive = (*mapping)->placement.until > time;
    (*mapping)->row = alive ? tables_new_row(set->process->tables, ROW_MAPPING) : 0;
    write_mapping(set, &(*mapping)->placement);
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

/* ---- Pieces of native code ---- */

/* A value of `pieces`: these bits, and the row of the piece's function above them. */
enum { HAS_BYTES = 1, HAS_REFERENCES = 2, HAS_LINES = 4, FUNCTION_SHIFT = 32 };
enum { TARGET_MAX_SIZE = 4096 };

/* One piece while its rows are written. */
struct native_writer {
  struct native_set *set;
  struct tables *tables;
  struct shared_library *library;
  struct native_piece piece;
  struct buffer name; /* a copy of the piece's */
  uint32_t row, function;
  uint32_t has;
  struct native_place home; /* where its function is defined, once DWARF has been read */
  struct buffer span, last; /* the positions of the span being written, and of the one before */
  bool machinery;
  struct buffer *frames; /* receives the rows of a sample's frames */
};

static void open_native(struct native_writer *code, struct native_set *set, struct tables *tables,
                        struct shared_library *library, const struct native_piece *piece) {
  *code = (struct native_writer){set, tables, library, .piece = *piece};
  buffer_add_string(&code->name, piece->name);
  code->piece.name = buffer_string(&code->name);
  uint64_t identity[] = {library->key, piece->start, piece->end, piece->category, piece->allocates};
  uint64_t key = hash_string(hash_bytes(0, identity, sizeof identity), code->piece.name);
  bool fresh;
  code->row = tables_row(tables, ROW_CODE, key, &fresh);
  uint64_t state = map_get(&set->pieces, code->row);
  code->has = (uint32_t)state;
  code->function = (uint32_t)(state >> FUNCTION_SHIFT);
  if (fresh)
    TABLES_RUN(tables, PUT_CODE, sql_integer(code->row), sql_text(text_of(code->piece.name)),
               sql_integer(piece->category), sql_integer(library_row(tables, library)), SQL_NULL,
               sql_integer(piece->start), sql_integer(piece->end - piece->start), SQL_NULL,
               SQL_NULL, SQL_NULL, SQL_NULL, SQL_NULL, sql_integer(piece->allocates));
}

static void close_native(struct native_writer *code) {
  uint64_t state = (uint64_t)code->function << FUNCTION_SHIFT | code->has;
  tables_check_memory(code->tables, (!state || map_put(&code->set->pieces, code->row, state)) &&
                                        !code->name.failed && !code->span.failed &&
                                        !code->last.failed &&
                                        !binary_failed(code->library->binary));
  buffer_free(&code->name);
  buffer_free(&code->span);
  buffer_free(&code->last);
}

/* Returns the bytes, to be freed; none if they cannot be read. */
static struct buffer store_bytes(struct native_writer *code) {
  struct buffer bytes = {0};
  if (!binary_read(code->library->binary, &code->piece, &bytes)) bytes.size = 0;
  tables_check_memory(code->tables, !bytes.failed);
  if (bytes.size == 0 || code->has & HAS_BYTES) return bytes;
  code->has |= HAS_BYTES;
  TABLES_RUN(code->tables, PUT_CODE_VERSION, sql_integer(code->row), sql_integer(0),
             sql_integer(code->piece.start), sql_blob(bytes.data, bytes.size));
  return bytes;
}

/* The row of the source at `path`, or 0. The file is read once for each library. */
static uint32_t source_row(struct native_writer *code, const char *path) {
  uint64_t key = hash_string(code->library->key, path);
  uint64_t known = map_get(&code->set->sources, key);
  if (known) return (uint32_t)(known - 1);
  struct buffer content = {0};
  uint32_t row = binary_read_source(code->library->binary, path, &content)
                     ? tables_source(code->tables, buffer_text(&content))
                     : 0;
  tables_check_memory(code->tables, !content.failed && map_put(&code->set->sources, key, row + 1));
  buffer_free(&content);
  return row;
}

struct awaited_source {
  const struct download *download;
  uint32_t function;
};

/* A server is asked only about a library that was shipped apart from its debug information. */
static void await_source(struct native_writer *code, uint32_t function, const char *path) {
  struct binary *binary = code->library->binary;
  if (!code->set->downloads || *path != '/' || !binary_build_id(binary).size ||
      !binary_debug_info(binary)->separate)
    return;
  struct awaited_source awaited = {
      downloads_get(code->set->downloads, binary_build_id(binary), path), function};
  if (tables_check_memory(code->tables, awaited.download != NULL))
    tables_append(code->tables, &code->set->awaited_sources, &awaited, sizeof awaited);
}

void native_attach_sources(struct native_set *set, struct tables *tables) {
  struct buffer content = {0};
  size_t kept = 0;
  for (EACH_ITEM(struct awaited_source, awaited, set->awaited_sources)) {
    const struct download *download = awaited->download;
    if (!download->is_done)
      ITEMS(set->awaited_sources, struct awaited_source)[kept++] = *awaited;
    else if (!download->error && source_file_read(download->path, BINARY_MAX_SOURCE_SIZE, &content,
                                                  &(struct stat){0})) {
      TABLES_RUN(tables, PUT_FUNCTION_SOURCE,
                 sql_integer(tables_source(tables, buffer_text(&content))),
                 sql_integer(awaited->function));
      tables_real_path(tables, source_id(buffer_text(&content)), text_of(download->source),
                       text_of(download->path));
    }
  }
  set->awaited_sources.size = kept * sizeof(struct awaited_source);
  buffer_free(&content);
}

/* libdw has put a relative directory, such as ./string, before the files in it, but not before
 * those that were reached through "..". */
static bool is_under_directory(const struct native_place *place) {
  if (!place->file || place->file[0] == '/' || !place->directory) return false;
  return place->directory[0] == '/' || (text_has_prefix(text_of(place->directory), "./") &&
                                        text_has_prefix(text_of(place->file), "../"));
}

static void write_function(struct native_writer *code, uint32_t row, const char *name,
                           const struct native_place *place) {
  struct buffer path = {0};
  if (is_under_directory(place)) buffer_format(&path, "%s/", place->directory);
  if (place->file) buffer_add_string(&path, place->file);
  const char *file = buffer_string(&path);
  uint32_t source = file[0] ? source_row(code, file) : 0;
  if (!source) await_source(code, row, file);
  TABLES_RUN(code->tables, PUT_FUNCTION, sql_integer(row), sql_text(text_of(name)),
             sql_known_text(text_of(file)), sql_known(place->function_line), SQL_NULL,
             sql_known(source), sql_integer(library_row(code->tables, code->library)));
  tables_check_memory(code->tables, !path.failed);
  buffer_free(&path);
}

/* The same for every spelling of an absolute path. A relative one says only its base name. */
static uint64_t hash_file(uint64_t hash, const struct native_place *place) {
  const char *paths[] = {place->file, place->file && *place->file != '/' ? place->directory : "/"};
  if (!paths[0] || !paths[1] || *paths[1] != '/') return hash_string(hash, file_name_of(paths[0]));
  for (size_t i = 0, skipped = 0; i < 2; i++)
    for (size_t end = strlen(paths[i]), start; end; end = start ? start - 1 : 0) {
      const char *slash = memrchr(paths[i], '/', end);
      start = slash ? (size_t)(slash + 1 - paths[i]) : 0;
      struct text part = {paths[i] + start, end - start};
      if (!part.size || text_equals(part, text_of("."))) continue;
      if (text_equals(part, text_of("..")))
        skipped++;
      else if (skipped)
        skipped--;
      else
        hash = hash_bytes(hash, part.data, part.size);
    }
  return hash;
}

/* A function that is inlined in one place and called in another is one function. Without a file,
 * only the address tells two static functions of one name apart. */
static uint32_t named_function_row(struct native_writer *code, const char *name,
                                   const struct native_place *place) {
  uint64_t key = hash_word(hash_file(hash_string(code->library->key, name), place), place->variant);
  if (name != code->piece.purpose)
    key = hash_word(key, place->file ? place->function_line : code->piece.start);
  bool fresh;
  uint32_t row = tables_row(code->tables, ROW_FUNCTION, key, &fresh);
  if (fresh) write_function(code, row, name, place);
  return row;
}

/* Code is named by its symbol, with the parameters and a suffix such as .cold. The function is
 * named as where it is inlined, unless the symbol is an alias: malloc, not __libc_malloc. The
 * function of unnamed code is named by its purpose, if that is known. */
static const char *function_name(const struct native_writer *code) {
  if (code->piece.purpose) return code->piece.purpose;
  const char *symbol = code->piece.name, *declared = code->home.declared;
  if (!declared || !code->home.function_line) return symbol;
  size_t size = strlen(declared);
  bool is_clone = strncmp(symbol, declared, size) == 0 && symbol[size] == '.';
  return code->piece.demangled || is_clone ? declared : symbol;
}

static void set_function(struct native_writer *code) {
  if (!code->function)
    code->function = named_function_row(code, function_name(code), &code->home);
  else if (code->home.file) /* it was written before the library's DWARF was opened */
    write_function(code, code->function, function_name(code), &code->home);
  TABLES_RUN(code->tables, PUT_CODE_FUNCTION, sql_integer(code->function),
             sql_known(code->home.function_line), sql_integer(code->row));
}

static void find_home(void *context, uint64_t address, const struct native_place *places,
                      size_t count) {
  (void)address;
  struct native_writer *code = context;
  if (count) code->home = places[count - 1];
}

/* A line of the piece's own function counts only if it is in that function's file. */
static struct frame_row frame_of(struct native_writer *code, const struct native_place *place) {
  struct frame_row frame = {.function = code->function, .line = place->line};
  if (place->function)
    frame.function = named_function_row(code, place->function, place);
  else if (place->file && (!code->home.file ||
                           strcmp(file_name_of(place->file), file_name_of(code->home.file)) != 0))
    frame.function = named_function_row(code, function_name(code), place);
  frame.last_line = frame.line;
  return frame;
}

static void write_span(void *context, uint64_t address, const struct native_place *places,
                       size_t count) {
  struct native_writer *code = context;
  struct buffer span = code->span;
  span.size = 0;
  for (size_t i = 0; i < count; i++) {
    struct frame_row frame = frame_of(code, &places[i]);
    buffer_add_varint(&span, frame.function);
    buffer_add_varint(&span, frame.line);
    buffer_add_varint(&span, frame.last_line);
  }
  if (!text_equals(buffer_text(&span), buffer_text(&code->last)))
    TABLES_RUN(code->tables, PUT_SPAN, sql_integer(code->row),
               sql_integer(address - code->piece.start), sql_blob(span.data, span.size), SQL_NULL,
               SQL_NULL);
  code->span = code->last;
  code->last = span;
}

static void add_frames(void *context, uint64_t address, const struct native_place *places,
                       size_t count) {
  struct native_writer *code = context;
  static const struct native_place nowhere;
  for (size_t i = 0; i < count || i == 0; i++) {
    struct frame_row frame = frame_of(code, count ? &places[i] : &nowhere);
    frame.code = code->row;
    frame.offset = address - code->piece.start;
    frame.inlined = i + 1 < count;
    frame.machinery = code->machinery;
    tables_add_frame(code->tables, frame, code->frames);
  }
}

static void visit(struct native_writer *code, struct lines *lines, uint64_t start, uint64_t end,
                  lines_visitor *visitor) {
  tables_check_memory(code->tables, lines_visit(lines, start, end, visitor, code));
}

/* Every stack has a caller in the C library, whose DWARF takes long to unpack. So costly DWARF is
 * opened only for a sample in the library itself, or for a guest's precompiled function. */
static void make_frames(struct native_writer *code, uint64_t address, bool leaf) {
  const struct native_piece *piece = &code->piece;
  bool at_any_cost = leaf || piece->category == CATEGORY_JIT;
  struct lines *lines = piece->executable ? binary_lines(code->library->binary, at_any_cost) : NULL;
  if (lines) visit(code, lines, piece->start, piece->start + 1, find_home);
  bool lacks_lines = lines && !(code->has & HAS_LINES);
  if (!code->function || lacks_lines) set_function(code);
  if (lacks_lines) {
    code->has |= HAS_LINES;
    visit(code, lines, piece->start, piece->end, write_span);
  }
  if (lines)
    visit(code, lines, address, address + 1, add_frames);
  else
    add_frames(code, address, NULL, 0);
}

/* In `site_frames`, this is followed by the rows of the frames. */
struct sampled_site {
  uint32_t category, count;
};

enum category native_add_frames(struct native_set *set, struct recorded_process *process,
                                struct mapping *mapping, uint64_t address, uint64_t time,
                                bool machinery, bool leaf, struct buffer *frames) {
  struct tables *tables = process->tables;
  struct buffer *sites = &set->site_frames;
  struct shared_library *library = mapping->library;
  uint64_t identity[] = {library->serial, binary_revision(library->binary), address,
                         (uint64_t)machinery << 1 | leaf};
  uint64_t key = hash_bytes(0, identity, sizeof identity), known = map_get(&set->sites, key);
  if (known) {
    const struct sampled_site *site = (const struct sampled_site *)(sites->data + known - 1);
    tables_append(tables, frames, site + 1, site->count * sizeof(uint32_t));
    return site->category;
  }
  size_t first = frames->size, index = sites->size;
  struct native_piece piece = binary_piece(library->binary, address);
  struct native_writer code;
  open_native(&code, set, tables, library, &piece);
  code.machinery = machinery;
  code.frames = frames;
  make_frames(&code, address, leaf);
  struct buffer bytes = code.has & HAS_REFERENCES ? (struct buffer){0} : store_bytes(&code);
  if (bytes.size) code.has |= HAS_REFERENCES;
  close_native(&code);
  process_queue_referrer(process,
                         (struct referrer){code.row, bytes, piece.start, time, mapping, false});
  library_row(tables, library);
  library_note_problem(tables, library);
  if (leaf && piece.executable && !piece.named) library_note_package(tables, library);

  struct sampled_site site = {piece.category,
                              (uint32_t)((frames->size - first) / sizeof(uint32_t))};
  buffer_add(sites, &site, sizeof site);
  if (site.count) buffer_add(sites, frames->data + first, frames->size - first);
  tables_check_memory(tables, !sites->failed && map_put(&set->sites, key, index + 1));
  return site.category;
}

void native_explain_cut(struct tables *tables, const struct mapping *mapping, uint64_t address,
                        bool had_no_rule) {
  const struct shared_library *library = mapping->library;
  const char *cause =
      tables_are_in_memory(tables)
          ? "only `vmscope run` and `vmscope attach` can walk code by its .debug_frame"
          : "they were taken before the process had its .debug_frame";
  if (binary_needs_debug_frame(library->binary, address) && had_no_rule)
    put_note(tables, "debug frame", library, "Some stacks end in", "", text_of(cause));
  library_note_problem(tables, library);
}

uint32_t native_target_row(struct native_set *set, struct recorded_process *process,
                           struct mapping *mapping, const struct native_piece *piece,
                           uint64_t time) {
  struct native_writer code;
  open_native(&code, set, process->tables, mapping->library, piece);
  bool wanted = !(code.has & HAS_BYTES) && piece->end - piece->start <= TARGET_MAX_SIZE;
  struct buffer bytes = wanted ? store_bytes(&code) : (struct buffer){0};
  close_native(&code);
  if (piece->import) /* so that the call can be followed through the stub */
    process_queue_referrer(process,
                           (struct referrer){code.row, bytes, piece->start, time, mapping, true});
  else
    buffer_free(&bytes);
  return code.row;
}

void native_reset(struct native_set *set) {
  map_free(&set->pieces);
  map_free(&set->sources);
  map_free(&set->sites);
  buffer_free(&set->site_frames);
  buffer_free(&set->awaited_sources);
}
