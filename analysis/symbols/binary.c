/* A piece is looked for in the host's symbols, the symbol tables, the unwind entries and the
 * sections, in that order. A list that lacks the address still bounds the piece, by the gap that
 * the address lies in. A piece keeps a symbol's name only if it starts where the symbol does. */
#include "analysis/symbols/binary.h"

#include "analysis/machine/instruction.h"
#include "analysis/symbols/demangle.h"
#include "analysis/symbols/extents.h"
#include "analysis/symbols/frame_table.h"
#include "analysis/symbols/go_table.h"
#include "analysis/symbols/package.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/source_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_HOST_SYMBOLS = 1 << 16, MAX_TRIMMED_SIZE = 1 << 20, CHEAP_LINES_COST = 2 << 20 };

enum { FROM_DEBUG_FRAME = 1 }; /* the rank of an unwind entry that is not from .eh_frame */

struct host_symbol {
  struct record_symbol record;
  char *name;   /* or NULL */
  uint64_t end; /* set by update_host_extents */
};

struct binary {
  struct buffer path, build_id, debug_package;
  uint64_t checksum;
  struct elf_file *file;   /* or NULL */
  struct debug_info debug; /* opened when it is first needed */
  const char *problem;
  bool tables_read, host_extents_valid, exports_read, lines_tried, package_tried, failed;
  struct buffer sections, unwind_entries, symbols, slots, host_extents; /* lists of extents */
  struct buffer host_symbols;
  struct map host_symbols_seen; /* by hash: every process of a tree reports the same ones */
  struct map exports;           /* hash of the name -> address + 1 */
  uint64_t revision;
  struct lines *lines;
  struct buffer name, scratch;
};

struct binary *binary_create(const struct binary_identity *identity) {
  struct binary *binary = calloc(1, sizeof *binary);
  if (!binary) return NULL;
  buffer_add(&binary->path, identity->path.data, identity->path.size);
  buffer_add(&binary->build_id, identity->build_id.data, identity->build_id.size);
  buffer_string(&binary->path);
  buffer_string(&binary->build_id);
  binary->checksum = identity->checksum;
  if (identity->image.size) binary->file = elf_file_from_image(identity->image);
  if (!binary->path.failed && !binary->build_id.failed) return binary;
  binary_destroy(binary);
  return NULL;
}

static void forget_tables(struct binary *binary) {
  struct buffer *lists[] = {&binary->sections, &binary->unwind_entries, &binary->symbols,
                            &binary->slots, &binary->host_extents};
  for (size_t i = 0; i < sizeof lists / sizeof(struct buffer *); i++) buffer_free(lists[i]);
  map_free(&binary->exports);
  lines_close(binary->lines);
  binary->lines = NULL;
  binary->tables_read = binary->host_extents_valid = binary->exports_read = binary->lines_tried =
      false;
  binary->revision++;
}

static void forget_file(struct binary *binary) {
  forget_tables(binary);
  debug_info_close(&binary->debug);
  elf_file_close(binary->file);
  binary->file = NULL;
}

void binary_destroy(struct binary *binary) {
  if (!binary) return;
  forget_file(binary);
  for (EACH_ITEM(struct host_symbol, symbol, binary->host_symbols)) free(symbol->name);
  buffer_free(&binary->host_symbols);
  map_free(&binary->host_symbols_seen);
  buffer_free(&binary->path);
  buffer_free(&binary->build_id);
  buffer_free(&binary->debug_package);
  buffer_free(&binary->name);
  buffer_free(&binary->scratch);
  free(binary);
}

const char *binary_path(const struct binary *binary) { return binary->path.data; }

const char *binary_name(const struct binary *binary) {
  const char *name = file_name_of(binary_path(binary));
  return name[0] ? name : "(unnamed)";
}

struct text binary_build_id(const struct binary *binary) {
  return buffer_text(&binary->build_id);
}

const char *binary_debug_package(struct binary *binary) {
  if (!binary->package_tried) package_add_debug_name(&binary->debug_package, binary_path(binary));
  binary->package_tried = true;
  return buffer_string(&binary->debug_package);
}

const char *binary_problem(const struct binary *binary) { return binary->problem; }
struct text binary_debug_problem(const struct binary *binary) {
  return buffer_text(&binary->debug.problem);
}
uint64_t binary_revision(const struct binary *binary) { return binary->revision; }

bool binary_failed(const struct binary *binary) {
  return binary->failed || binary->sections.failed || binary->unwind_entries.failed ||
         binary->symbols.failed || binary->slots.failed || binary->host_extents.failed ||
         binary->host_symbols.failed || binary->name.failed || binary->scratch.failed ||
         binary->path.failed || binary->debug_package.failed;
}

/* ---- Finding the file, whose path may be relative, stale, or in another mount namespace ---- */

struct file_search {
  struct binary *binary;
  uint32_t pid;          /* a process that has the file mapped, or had */
  uint64_t address;      /* where */
  bool sees_process;     /* /proc lists it under that id */
  int root;              /* of that process */
  struct elf_file *file; /* once it is found, no other is tried */
};

/* Returns NULL if the file is found, or else why it is not at `path`. */
static const char *try_path(struct file_search *search, int root, const char *path) {
  if (search->file) return NULL;
  struct elf_file *file = root == OUR_ROOT ? elf_file_open(path) : elf_file_open_in(root, path);
  if (file && elf_file_matches(file, binary_build_id(search->binary), search->binary->checksum)) {
    search->file = file;
    return NULL;
  }
  bool is_replaced = file || errno == ENOEXEC || errno == EISDIR;
  elf_file_close(file);
  if (is_replaced) return "its file was replaced after it was loaded";
  return errno == ENOENT || errno == ENOTDIR ? "its file is gone" : "its file cannot be read";
}

static void try_in_process(struct file_search *search, const char *entry, const char *rest) {
  if (search->file || !search->sees_process) return;
  struct buffer path = {0};
  buffer_format(&path, "/proc/%" PRIu32 "/%s%s", search->pid, entry, rest);
  try_path(search, OUR_ROOT, buffer_string(&path));
  buffer_free(&path);
}

/* Makes a relative path absolute, if the file is found under the name that the process has. */
static void try_range(void *context, const struct memory_range *range) {
  struct file_search *search = context;
  if (search->file || search->address < range->start || search->address >= range->end) return;
  struct buffer *path = &search->binary->path;
  const char *mapped = strchr(range->path, '/');
  if (mapped && try_path(search, OUR_ROOT, mapped)) try_path(search, search->root, mapped);
  if (mapped && search->file && path->data[0] != '/' && buffer_reserve(path, strlen(mapped) + 1)) {
    path->size = 0;
    buffer_add_string(path, mapped);
    buffer_string(path);
  }
  /* A privileged reader can reach even a deleted file. */
  char name[64];
  (void)snprintf(name, sizeof name, "%" PRIx64 "-%" PRIx64, range->start, range->end);
  try_in_process(search, "map_files/", name);
}

void binary_locate(struct binary *binary, uint32_t pid, uint64_t address) {
  if (binary->file) return;
  struct file_search search = {binary, pid, address, .sees_process = process_ids_are_ours()};
  search.root = search.sees_process ? root_open((pid_t)pid) : OUR_ROOT;
  char folder[32];
  (void)snprintf(folder, sizeof folder, "/proc/%" PRIu32, pid);
  bool is_absolute = binary_path(binary)[0] == '/';
  if (!is_absolute && search.sees_process) memory_map_each(folder, try_range, &search);
  errno = 0;
  const char *problem = try_path(&search, OUR_ROOT, binary_path(binary));
  if (problem && errno == ENOMEM) binary->failed = true;
  if (problem && is_absolute && search.sees_process) memory_map_each(folder, try_range, &search);
  if (is_absolute)
    try_path(&search, search.root, binary_path(binary));
  else
    try_in_process(&search, "cwd/", binary_path(binary));
  try_in_process(&search, "exe", "");
  binary->problem = search.file ? NULL : problem;
  if (!search.file) {
    root_close(search.root);
    return;
  }
  forget_file(binary);
  binary->file = search.file;
  binary->file->root = search.root;
  if (search.root != OUR_ROOT) binary_debug_info(binary); /* while the container has its mounts */
}

/* ---- Pieces and their names ---- */

/* The address after the first jump, return or trap that no earlier branch leads past. */
static uint64_t trimmed_end(struct binary *binary, uint64_t start, uint64_t end) {
  struct buffer *bytes = &binary->scratch;
  bytes->size = 0;
  if (end - start > MAX_TRIMMED_SIZE) end = start + MAX_TRIMMED_SIZE;
  if (!binary->file || !elf_file_read(binary->file, start, end - start, bytes)) return end;
  struct map targets = {0};
  uint64_t at = start;
  while (at < end) {
    struct instruction instruction = instruction_decode(bytes->data + (at - start), end - at, at);
    enum flow flow = instruction.flow;
    at += instruction.size;
    if ((flow == FLOW_BRANCH || flow == FLOW_JUMP) && !map_put(&targets, instruction.target, 1))
      binary->failed = true;
    if ((flow == FLOW_JUMP || flow == FLOW_RETURN || flow == FLOW_TRAP) && !map_get(&targets, at))
      break;
  }
  map_free(&targets);
  return at;
}

/* A symbol without a size reaches no further than the unwind entry, or the gap, that it lies in. */
static void bound_unsized_symbols(struct binary *binary) {
  for (EACH_ITEM(struct extent, symbol, binary->symbols)) {
    if (!(symbol->flags & EXTENT_UNSIZED)) continue;
    const struct extent *entry = extents_find(&binary->unwind_entries, symbol->start, symbol);
    if (symbol->flags & EXTENT_EXPORTED && !(entry && entry->start == symbol->start))
      symbol->end = trimmed_end(binary, symbol->start, symbol->end);
  }
}

struct debug_info *binary_debug_info(struct binary *binary) {
  if (!binary->file) return NULL;
  if (!binary->debug.binary) debug_info_open(&binary->debug, binary->file, binary_path(binary));
  return &binary->debug;
}

bool binary_awaits(struct binary *binary, struct downloads *downloads) {
  struct debug_info *debug = binary_debug_info(binary);
  while (debug && debug->missing_id.size) {
    const struct download *download = downloads_get(downloads, debug->missing_id, NULL);
    binary->failed |= !download;
    if (!download || !download->is_done) return download != NULL;
    if (download->error) {
      debug->missing_id = text_of("");
      if (download->error != ENOENT && !debug->problem.size)
        buffer_format(&debug->problem, "debuginfod did not deliver its debug file (%s)",
                      strerror(download->error));
    } else {
      forget_tables(binary);
      debug_info_add(debug, download->path);
    }
  }
  return false;
}

static void add_debug_frame_entries(struct binary *binary) {
  struct buffer bytes = {0};
  const struct frame_table *table =
      frame_table_make(&binary->debug, &bytes) ? (const struct frame_table *)bytes.data : NULL;
  for (size_t i = 0; table && i < table->count; i++)
    extents_add(
        &binary->unwind_entries,
        (struct extent){table->entries[i].start, table->entries[i].end, .rank = FROM_DEBUG_FRAME});
  buffer_free(&bytes);
}

static void read_tables(struct binary *binary) {
  if (binary->tables_read || !binary->file) return;
  binary->tables_read = true;
  binary_debug_info(binary);
  extents_add_code_sections(&binary->sections, binary->file);
  extents_normalize(&binary->sections);
  extents_add_unwind_entries(&binary->unwind_entries, binary->file);
  if (!binary->debug.separate && !elf_file_section(binary->file, ".symtab", &(GElf_Shdr){0}))
    add_debug_frame_entries(binary);
  extents_normalize(&binary->unwind_entries);
  extents_add_symbols(&binary->symbols, binary->file);
  extents_add_go_functions(&binary->symbols, binary->file);
  if (binary->debug.separate) extents_add_symbols(&binary->symbols, binary->debug.separate);
  extents_normalize(&binary->symbols);
  extents_add_slots(&binary->slots, binary->file, &binary->symbols);
  extents_normalize(&binary->slots);
  extents_add_stubs(&binary->symbols, binary->file, &binary->slots);
  extents_normalize(&binary->symbols);
  bound_unsized_symbols(binary);
  extents_add_called_code(&binary->unwind_entries, binary->file, &binary->sections,
                          &binary->symbols);
  extents_normalize(&binary->unwind_entries);
  if (elf_file_unchanged(binary->file)) return;
  forget_file(binary);
  binary->problem = "its file was overwritten after it was loaded";
}

void binary_add_symbol(struct binary *binary, const struct record_symbol *symbol,
                       struct text name) {
  uint64_t hash = hash_word(hash_word(0, symbol->address), symbol->size);
  hash =
      hash_bytes(hash_word(hash_word(hash, symbol->category), symbol->flags), name.data, name.size);
  struct map *seen = &binary->host_symbols_seen;
  if (map_get(seen, hash) || seen->count >= MAX_HOST_SYMBOLS) return;
  struct host_symbol *added = buffer_extend(&binary->host_symbols, sizeof *added);
  if (!added) return;
  *added = (struct host_symbol){*symbol, name.size ? strndup(name.data, name.size) : NULL, 0};
  if ((name.size && !added->name) || !map_put(seen, hash, 1)) binary->failed = true;
  binary->host_extents_valid = false;
  binary->revision++;
}

static uint64_t reported_end(const struct binary *binary, const struct record_symbol *symbol) {
  if (symbol->size) return symbol->address + symbol->size;
  const struct extent *entry = extents_find(&binary->unwind_entries, symbol->address, NULL);
  if (!entry) entry = extents_find(&binary->symbols, symbol->address, NULL);
  return entry ? entry->end : symbol->address + 1;
}

/* Where a host gives only a limit, a table's size that lies within the limit is the better one. */
static void refine_host_extent(struct binary *binary, struct extent *extent,
                               const struct record_symbol *symbol) {
  const struct extent *listed = extents_find(&binary->symbols, extent->start, NULL);
  if (listed && listed->start != extent->start) listed = NULL;
  if (symbol->flags & SYMBOL_GUEST_NAME) extent->flags = EXTENT_GUEST_NAME;
  if (listed) {
    extent->name = listed->name;
    extent->flags = listed->flags;
  }
  bool trim = symbol->flags & SYMBOL_TRIM;
  if (symbol->size && !trim) return;
  if (listed && !(listed->flags & EXTENT_UNSIZED) && listed->end <= extent->end) {
    extent->end = listed->end;
    return;
  }
  struct extent limit = *extent;
  if (!extents_find(&binary->symbols, extent->start, &limit) || !listed) extent->end = limit.end;
  if (trim) extent->end = trimmed_end(binary, extent->start, extent->end);
}

static void update_host_extents(struct binary *binary) {
  if (binary->host_extents_valid) return;
  binary->host_extents_valid = true;
  binary->host_extents.size = 0;
  struct host_symbol *symbols = ITEMS(binary->host_symbols, struct host_symbol);
  for (size_t i = 0; i < ITEM_COUNT(binary->host_symbols, struct host_symbol); i++) {
    symbols[i].end = reported_end(binary, &symbols[i].record);
    if (symbols[i].name && !(symbols[i].record.flags & SYMBOL_PURPOSE))
      extents_add(&binary->host_extents, (struct extent){symbols[i].record.address, symbols[i].end,
                                                         symbols[i].name, 0, (uint32_t)i});
  }
  extents_normalize(&binary->host_extents);
  for (EACH_ITEM(struct extent, extent, binary->host_extents)) {
    refine_host_extent(binary, extent, &symbols[extent->rank].record);
    symbols[extent->rank].end = extent->end;
  }
}

/* Code without a name is split where the host's ranges begin and end. */
static void narrow_to_host_ranges(const struct binary *binary, uint64_t address,
                                  struct extent *bounds) {
  for (EACH_ITEM(struct host_symbol, symbol, binary->host_symbols))
    for (int is_end = 0; !symbol->name && is_end < 2; is_end++) {
      uint64_t edge = is_end ? symbol->end : symbol->record.address;
      if (edge <= address && edge > bounds->start) bounds->start = edge;
      if (edge > address && edge < bounds->end) bounds->end = edge;
    }
}

static void classify(const struct binary *binary, struct native_piece *piece) {
  uint64_t narrowest = UINT64_MAX;
  piece->category = CATEGORY_NATIVE;
  for (EACH_ITEM(struct host_symbol, host, binary->host_symbols)) {
    const struct record_symbol *symbol = &host->record;
    if (piece->start < symbol->address || piece->start >= host->end) continue;
    if (symbol->flags & SYMBOL_ALLOCATES) piece->allocates = true;
    if (symbol->flags & SYMBOL_PURPOSE && !piece->named) piece->purpose = host->name;
    if (symbol->category == CATEGORY_NONE || host->end - symbol->address > narrowest) continue;
    narrowest = host->end - symbol->address;
    piece->category = symbol->category;
  }
}

/* Sets the binary's `name`, leaving out a version. Returns whether the symbol was mangled. */
static bool name_symbol(struct binary *binary, const char *symbol) {
  struct buffer *bare = &binary->scratch;
  binary->name.size = bare->size = 0;
  buffer_add(bare, symbol, symbol[0] ? strcspn(symbol + 1, "@") + 1 : 0);
  if (demangle(&binary->name, buffer_string(bare), DEMANGLE_SIGNATURE)) return true;
  buffer_add(&binary->name, bare->data, bare->size);
  return false;
}

struct native_piece binary_piece(struct binary *binary, uint64_t address) {
  read_tables(binary);
  update_host_extents(binary);
  struct extent bounds = {.end = UINT64_MAX};
  struct native_piece piece = {.executable =
                                   extents_find(&binary->sections, address, &bounds) != NULL};
  const struct extent *symbol = extents_find(&binary->host_extents, address, &bounds);
  if (!symbol && piece.executable) symbol = extents_find(&binary->symbols, address, &bounds);
  if (!symbol && !piece.executable) bounds = (struct extent){.start = address, .end = address + 1};
  if (symbol && symbol->start != bounds.start) symbol = NULL;
  binary->name.size = 0;
  if (symbol) {
    if (symbol->flags & EXTENT_STUB) piece.import = symbol->name;
    piece.has_guest_name = symbol->flags & EXTENT_GUEST_NAME;
    piece.demangled = name_symbol(binary, symbol->name);
    buffer_add_string(&binary->name, piece.import ? "@plt" : "");
  } else {
    extents_find(&binary->unwind_entries, address, &bounds);
    narrow_to_host_ranges(binary, address, &bounds);
    buffer_format(&binary->name, "%s+0x%" PRIx64, binary_name(binary), bounds.start);
  }
  piece.named = symbol != NULL;
  piece.start = bounds.start;
  piece.end = bounds.end;
  piece.name = buffer_string(&binary->name);
  classify(binary, &piece);
  return piece;
}

const char *binary_data_name(struct binary *binary, uint64_t address, const char **import) {
  read_tables(binary);
  const struct extent *slot = extents_find(&binary->slots, address, NULL);
  const struct extent *found = slot ? slot : extents_find(&binary->symbols, address, NULL);
  *import = slot ? slot->name : NULL;
  if (!found || (!slot && !(found->flags & EXTENT_DATA))) return NULL;
  name_symbol(binary, found->name);
  buffer_add_string(&binary->name, slot ? "@got" : "");
  if (address != found->start) buffer_format(&binary->name, "+0x%" PRIx64, address - found->start);
  return buffer_string(&binary->name);
}

bool binary_needs_debug_frame(struct binary *binary, uint64_t address) {
  read_tables(binary);
  const struct extent *entry = extents_find(&binary->unwind_entries, address, NULL);
  if (!binary->file || (entry && entry->rank != FROM_DEBUG_FRAME)) return false;
  Dwarf_Frame *frame;
  if (dwarf_cfi_addrframe(debug_info_frames(&binary->debug), address, &frame) != 0) return false;
  free(frame);
  return true;
}

bool binary_exports(struct binary *binary, const char *name, uint64_t *address) {
  if (!binary->exports_read && binary->file) {
    binary->exports_read = true;
    binary->failed |= !exports_read(binary->file, &binary->exports);
    if (!elf_file_unchanged(binary->file)) map_free(&binary->exports);
  }
  uint64_t found = map_get(&binary->exports, hash_string(0, name));
  if (found) *address = found - 1;
  return found != 0;
}

bool binary_read(struct binary *binary, const struct native_piece *piece, struct buffer *bytes) {
  return binary->file && piece->executable && piece->end - piece->start <= RECORD_MAX_SIZE &&
         elf_file_read(binary->file, piece->start, piece->end - piece->start, bytes);
}

bool binary_read_at(const struct binary *binary, uint64_t address, uint64_t size,
                    struct buffer *bytes) {
  return binary->file && elf_file_read(binary->file, address, size, bytes);
}

struct lines *binary_lines(struct binary *binary, bool at_any_cost) {
  read_tables(binary);
  if (binary->lines_tried) return binary->lines;
  uint64_t cost = elf_file_contents_size(binary->debug.with_dwarf, ".debug_info");
  if (cost > CHEAP_LINES_COST && !at_any_cost) return NULL;
  binary->lines_tried = true;
  binary->lines = lines_open(&binary->debug);
  return binary->lines;
}

static bool is_newer(struct timespec first, struct timespec second) {
  return first.tv_sec != second.tv_sec ? first.tv_sec > second.tv_sec
                                       : first.tv_nsec > second.tv_nsec;
}

bool binary_read_source(const struct binary *binary, const char *path, struct buffer *content) {
  if (!binary->file || path[0] != '/') return false;
  struct stat status;
  struct rooted_file inside;
  bool is_inside = root_find(binary->file->root, path, &inside);
  bool is_read =
      source_file_read(is_inside ? inside.path : path, BINARY_MAX_SOURCE_SIZE, content, &status);
  if (is_inside) rooted_file_release(&inside);
  return is_read && !is_newer(status.st_mtim, binary->file->status.st_mtim);
}
