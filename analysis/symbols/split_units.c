#include "analysis/symbols/split_units.h"

#include "protocol/base/containers.h"

#include <dwarf.h>

/* A package's index has a column for each of the first four. */
enum part { INFO, ABBREVIATIONS, STRING_OFFSETS, RANGE_LISTS, STRINGS, ADDRESSES, RANGES, PARTS };
static const struct {
  const char *name;
  uint32_t column;
} parts[PARTS] = {{".debug_info.dwo", 1},        {".debug_abbrev.dwo", 3},
                  {".debug_str_offsets.dwo", 6}, {".debug_rnglists.dwo", 8},
                  {".debug_str.dwo", 0},         {".debug_addr.dwo", 0},
                  {".debug_ranges.dwo", 0}};

struct unit_search {
  struct split_unit *unit; /* once it has a `dwarf`, no other file is tried */
  struct debug_info *debug;
  uint64_t id;
  struct text ranges; /* in DWARF 4 they stay with the skeleton */
  struct buffer place, fault;
};

/* ---- The skeleton's share ---- */

static Dwarf_Attribute *either(Dwarf_Die *entry, unsigned name, unsigned older_name,
                               Dwarf_Attribute *attribute) {
  if (entry && (dwarf_attr(entry, name, attribute) || dwarf_attr(entry, older_name, attribute)))
    return attribute;
  return NULL;
}

static uint64_t offset_of(Dwarf_Die *entry, unsigned name, unsigned older_name) {
  Dwarf_Attribute attribute;
  Dwarf_Word offset;
  return dwarf_formudata(either(entry, name, older_name, &attribute), &offset) == 0 ? offset : 0;
}

static struct text slice(struct text bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size) return text_of("");
  return text_cut((struct text){bytes.data + offset, bytes.size - offset}, size);
}

/* Lists of ranges count from the skeleton's first address, which libdw takes to be 0 when it has no
 * skeleton. So the other addresses are made to count from there too. */
static void copy_addresses(struct split_unit *unit, struct elf_file *file, Dwarf_Die *skeleton,
                           Dwarf_Die *next) {
  uint64_t start = offset_of(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base);
  uint64_t end = offset_of(next, DW_AT_addr_base, DW_AT_GNU_addr_base);
  struct text own =
      slice(elf_file_contents(file, ".debug_addr"), start, end > start ? end - start : UINT64_MAX);
  if (dwarf_lowpc(skeleton, &unit->base) != 0) unit->base = 0;
  buffer_add(&unit->addresses, own.data, own.size - own.size % sizeof(uint64_t));
  for (EACH_ITEM(uint64_t, address, unit->addresses)) *address -= unit->base;
}

/* ---- The other half ---- */

static uint32_t cell(struct text table, uint64_t index) {
  struct text bytes = slice(table, index * sizeof(uint32_t), sizeof(uint32_t));
  return cursor_u32(&(struct cursor){bytes.data, bytes.size, false});
}

/* Narrows the sections of a package to those of one unit. The index has a header, a hash table of
 * ids, the row of each, the kind of each column, and the tables of offsets and of sizes. */
static bool narrow(struct text index, uint64_t id, struct dwarf_section *sections) {
  struct cursor cursor = cursor_over(index.data, index.size);
  cursor_u32(&cursor); /* GNU's version 2 and DWARF's 5 agree in all that is needed here */
  uint64_t columns = cursor_u32(&cursor), rows = cursor_u32(&cursor), slots = cursor_u32(&cursor);
  struct text ids = cursor_take(&cursor, slots * sizeof id);
  struct text row_of = cursor_take(&cursor, slots * sizeof(uint32_t));
  struct text kinds = cursor_take(&cursor, columns * sizeof(uint32_t));
  struct text offsets = cursor_take(&cursor, rows * kinds.size);
  struct text sizes = cursor_take(&cursor, rows * kinds.size);
  if (cursor.failed) return false;
  uint64_t slot = 0;
  while (slot < slots && memcmp(ids.data + slot * sizeof id, &id, sizeof id) != 0) slot++;
  uint64_t row = cell(row_of, slot);
  if (!row) return false;
  for (uint64_t column = 0, at = (row - 1) * columns; column < columns; column++, at++)
    for (size_t i = 0; i < STRINGS; i++)
      if (cell(kinds, column) == parts[i].column)
        sections[i].bytes = slice(sections[i].bytes, cell(offsets, at), cell(sizes, at));
  return true;
}

/* Returns 0 if it is found, -1 if the units cannot be read, and else 1. */
static int find_entry(Dwarf *dwarf, uint64_t id, Dwarf_Die *entry) {
  uint8_t type;
  uint64_t own;
  int outcome;
  for (Dwarf_CU *unit = NULL;
       (outcome = dwarf_get_units(dwarf, unit, &unit, NULL, &type, entry, NULL)) == 0;) {
    if (dwarf_tag(entry) <= 0) return -1;
    if (type == DW_UT_split_compile &&
        dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &own, NULL, NULL) == 0 && own == id)
      break;
  }
  return outcome;
}

static bool try_file(struct unit_search *search, struct elf_file *file) {
  struct split_unit *unit = search->unit;
  struct dwarf_section sections[PARTS];
  for (size_t i = 0; i < PARTS; i++)
    sections[i] = (struct dwarf_section){parts[i].name, elf_file_contents(file, parts[i].name)};
  sections[ADDRESSES].bytes = buffer_text(&unit->addresses);
  sections[RANGES].bytes = search->ranges;
  struct text index = elf_file_contents(file, ".debug_cu_index");
  if (!sections[INFO].bytes.size && !file->fault) file->fault = "is damaged";
  int outcome = 1;
  if (!file->fault && (!index.size || narrow(index, search->id, sections))) {
    unit->dwarf = dwarf_sections_open(file, sections, PARTS);
    outcome = unit->dwarf ? find_entry(unit->dwarf, search->id, &unit->entry) : -1;
  }
  if (outcome == 0) return true;
  dwarf_sections_close(unit->dwarf);
  unit->dwarf = NULL;
  if (!search->fault.size)
    buffer_format(&search->fault, "its debug file %s %s", file->path,
                  file->fault
                      ?: outcome < 0 ? NOT_UNDERSTOOD
                                     : "is from another build");
  return false;
}

/* Opens the search's `place`, and empties that. */
static struct elf_file *open_place(struct unit_search *search) {
  struct elf_file *file =
      debug_info_open_file(search->debug, buffer_string(&search->place), &search->fault);
  buffer_reset(&search->place);
  return file;
}

static void try_package(struct unit_search *search, struct split_package *package) {
  struct debug_info *debug = search->debug;
  const char *real = buffer_string(&debug->paths[1]);
  const char *places[][2] = {{"", buffer_string(&debug->paths[0])},
                             {"", real},
                             {"", debug->with_dwarf->path ? debug->with_dwarf->path : real},
                             {DEBUG_ROOT "/", basename(real)}};
  for (size_t i = 0; !package->is_tried && !package->file && i < sizeof places / sizeof *places;
       i++) {
    buffer_format(&search->place, "%s%s.dwp", places[i][0], places[i][1]);
    package->file = open_place(search);
  }
  package->is_tried = true;
  if (package->file) try_file(search, package->file);
}

/* Tries FOLDER/DIRECTORY/NAME, from the last of those that is absolute. */
static void try_path(struct unit_search *search, struct text folder, const char *directory,
                     const char *name) {
  if (search->unit->dwarf) return;
  if (*name != '/' && *directory != '/') buffer_add(&search->place, folder.data, folder.size);
  if (*name != '/' && *directory) buffer_format(&search->place, "%s/", directory);
  buffer_add_string(&search->place, name);
  struct elf_file *file = open_place(search);
  if (file && try_file(search, file)) {
    elf_file_stop_reading(file); /* a program may have thousands */
    search->unit->file = file;
  } else {
    elf_file_close(file);
  }
}

/* The compiler's folder may be relative, or have moved. It is likely to be that of `path`, or one
 * above that. */
static void try_above(struct unit_search *search, const char *path, const char *directory,
                      const char *name) {
  struct text folder = text_of(path);
  for (const char *slash; (slash = memrchr(path, '/', folder.size)); folder.size--) {
    folder.size = (size_t)(slash + 1 - path);
    if (*directory != '/') try_path(search, folder, directory, name);
    try_path(search, folder, "", name);
    if (!strchr(slash + 1, '/')) try_path(search, folder, "", basename(name));
  }
}

static void try_own_file(struct unit_search *search, const char *directory, const char *name) {
  struct debug_info *debug = search->debug;
  if (*directory == '/') try_path(search, text_of(""), directory, name);
  try_above(search, buffer_string(&debug->paths[1]), directory, name);
  try_above(search, buffer_string(&debug->paths[0]), directory, name);
  if (debug->separate && debug->separate->path)
    try_above(search, debug->separate->path, directory, name);
  try_path(search, text_of(DEBUG_ROOT "/"), "", name);
  try_path(search, text_of(""), directory, name);
  try_path(search, text_of(""), "", name);
}

bool split_unit_open(struct split_unit *unit, struct debug_info *debug,
                     struct split_package *package, Dwarf_Die *skeleton, Dwarf_Die *next) {
  Dwarf_Attribute attribute;
  const char *name =
      dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
  struct unit_search search = {.unit = unit, .debug = debug};
  if (!name || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &search.id, NULL, NULL) != 0)
    return false;
  const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
  copy_addresses(unit, debug->with_dwarf, skeleton, next);
  search.ranges =
      slice(elf_file_contents(debug->with_dwarf, ".debug_ranges"),
            offset_of(skeleton, DW_AT_GNU_ranges_base, DW_AT_GNU_ranges_base), UINT64_MAX);
  try_package(&search, package);
  try_own_file(&search, directory ? directory : "", name);
  if (!unit->dwarf) {
    if (!search.fault.size) buffer_format(&search.fault, "its debug file %s is missing", name);
    debug_info_complain(debug, buffer_text(&search.fault));
    split_unit_close(unit);
  }
  buffer_free(&search.place);
  buffer_free(&search.fault);
  return unit->dwarf != NULL;
}

void split_unit_close(struct split_unit *unit) {
  dwarf_sections_close(unit->dwarf);
  elf_file_close(unit->file);
  buffer_free(&unit->addresses);
  *unit = (struct split_unit){0};
}
