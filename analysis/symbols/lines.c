#include "analysis/symbols/lines.h"

#include "analysis/symbols/demangle.h"
#include "analysis/symbols/extents.h"
#include "analysis/symbols/go_table.h"
#include "analysis/symbols/split_units.h"

#include <dwarf.h>
#include <setjmp.h>
#include <stdlib.h>

enum { TREE_MAX_DEPTH = 128, REFERENCES_MAX = 16, SCOPES_MAX = 32 };

/* One address range of a function or of an inlined call. Inner ones come later in a list. */
struct dwarf_scope {
  uint64_t start, end;
  Dwarf_Off entry;
  uint32_t depth; /* 0 for a function, else how deep it is inlined */
};

struct dwarf_unit {
  Dwarf_Die entry;         /* it has the lines, and the list of files */
  struct split_unit split; /* if it has a `dwarf`, that has the functions */
  struct buffer scopes;
  bool scopes_read;
};

struct lines {
  struct debug_info *debug;
  Dwarf *dwarf, *shared;    /* `shared` holds what dwz moved to a file of its own */
  struct go_table go_table; /* only without `dwarf` */
  struct split_package package;
  struct map names;   /* a function's declaration -> its full name, to be freed */
  struct buffer name; /* for the duration of one call */
  struct buffer units;
  struct buffer ranges; /* extents, whose rank is the index of their unit */
  struct buffer nearby; /* the scopes that overlap the range being visited */
  struct buffer starts; /* the addresses in it at which the places may change */
  bool broken;          /* libdw ran out of memory, and is not to be asked again */
};

/* libdw's answer to a failed allocation is to call a handler that must not return, and that by
 * default exits. */
static _Thread_local jmp_buf escape;
__attribute__((noreturn)) static void out_of_memory(void) { longjmp(escape, 1); }

static Dwarf *open_dwarf(struct lines *lines, struct elf_file *file) {
  static const char *const names[] = {
      ".debug_info",        ".debug_abbrev", ".debug_line",   ".debug_line_str", ".debug_str",
      ".debug_str_offsets", ".debug_addr",   ".debug_ranges", ".debug_rnglists", ".debug_types"};
  struct dwarf_section sections[sizeof names / sizeof *names];
  size_t count = sizeof sections / sizeof *sections;
  for (size_t i = 0; i < count; i++)
    sections[i] = (struct dwarf_section){names[i], elf_file_contents(file, names[i])};
  Dwarf *dwarf = debug_info_open_dwarf(lines->debug, file, sections, count);
  if (dwarf) dwarf_new_oom_handler(dwarf, out_of_memory);
  return dwarf;
}

/* .debug_aranges would be quicker, but clang does not write it. */
static void index_units(struct lines *lines) {
  size_t header_size;
  int outcome;
  for (Dwarf_Off at = 0, next;
       (outcome = dwarf_nextcu(lines->dwarf, at, &next, &header_size, NULL, NULL, NULL)) == 0;
       at = next) {
    struct dwarf_unit unit = {0};
    if (!dwarf_offdie(lines->dwarf, at + header_size, &unit.entry) || dwarf_tag(&unit.entry) <= 0) {
      debug_info_blame(lines->debug, lines->debug->with_dwarf);
      continue;
    }
    struct extent range = {.rank = (uint32_t)(lines->units.size / sizeof unit)};
    Dwarf_Addr base;
    for (ptrdiff_t i = 0; (i = dwarf_ranges(&unit.entry, i, &base, &range.start, &range.end)) > 0;)
      if (range.start) extents_add(&lines->ranges, range); /* 0: the linker dropped the code */
    buffer_add(&lines->units, &unit, sizeof unit);
  }
  if (outcome < 0) debug_info_blame(lines->debug, lines->debug->with_dwarf);
  extents_normalize(&lines->ranges);
}

static bool read_index(struct lines *lines) {
  if (setjmp(escape)) return false;
  struct debug_info *debug = lines->debug;
  lines->dwarf = open_dwarf(lines, debug->with_dwarf);
  if (lines->dwarf && debug->shared) lines->shared = open_dwarf(lines, debug->shared);
  if (!lines->dwarf || (debug->shared && !lines->shared)) return false;
  dwarf_setalt(lines->dwarf, lines->shared);
  index_units(lines);
  return !lines->units.failed && !lines->ranges.failed;
}

struct lines *lines_open(struct debug_info *debug) {
  struct lines *lines = calloc(1, sizeof *lines);
  if (!lines) return NULL;
  lines->debug = debug;
  if (debug->with_dwarf) {
    if (read_index(lines) && elf_file_unchanged(debug->with_dwarf)) return lines;
  } else if (debug->binary) {
    lines->go_table = go_table_read(debug->binary);
    if (lines->go_table.count && elf_file_unchanged(debug->binary)) return lines;
  }
  lines_close(lines);
  return NULL;
}

void lines_close(struct lines *lines) {
  if (!lines) return;
  for (EACH_ITEM(struct dwarf_unit, unit, lines->units)) {
    buffer_free(&unit->scopes);
    split_unit_close(&unit->split);
  }
  elf_file_close(lines->package.file);
  for (struct map_walk walk = map_walk(&lines->names); map_next(&walk);) free(walk.value);
  map_free(&lines->names);
  buffer_free(&lines->name);
  buffer_free(&lines->units);
  buffer_free(&lines->ranges);
  buffer_free(&lines->nearby);
  buffer_free(&lines->starts);
  dwarf_sections_close(lines->dwarf);
  dwarf_sections_close(lines->shared);
  free(lines);
}

/* ---- The names of functions ---- */

/* Goes to the entry that this one is an instance or the definition of. libdw would look up a
 * reference to a supplementary file in the file that makes it. */
static bool follow(Dwarf_Die *entry) {
  Dwarf_Attribute link;
  if (!dwarf_attr(entry, DW_AT_abstract_origin, &link) &&
      !dwarf_attr(entry, DW_AT_specification, &link))
    return false;
  if (link.form == DW_FORM_ref_sup4) link.form = DW_FORM_GNU_ref_alt;
  Dwarf_Die next;
  if (!dwarf_formref_die(&link, &next)) return false;
  *entry = next;
  return true;
}

static Dwarf_Attribute *attribute_of(Dwarf_Die entry, unsigned name, Dwarf_Attribute *attribute) {
  for (int i = 0; !dwarf_attr(&entry, name, attribute); i++)
    if (i == REFERENCES_MAX || !follow(&entry)) return NULL;
  return attribute;
}

static const char *string_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(attribute_of(*entry, name, &attribute));
}

static Dwarf_Die declaration_of(Dwarf_Die entry) {
  for (int i = 0; i < REFERENCES_MAX && follow(&entry); i++) {
  }
  return entry;
}

/* Goes to the child that is, or holds, the entry at `offset`. */
static bool descend(Dwarf_Die *scope, Dwarf_Off offset) {
  Dwarf_Die child, next;
  if (dwarf_child(scope, &child) != 0) return false;
  while (dwarf_siblingof(&child, &next) == 0 && dwarf_dieoffset(&next) <= offset) child = next;
  *scope = child;
  return dwarf_dieoffset(scope) <= offset;
}

static void add_scopes(struct buffer *name, Dwarf_Die *declaration) {
  Dwarf_Die scope;
  if (!dwarf_diecu(declaration, &scope, NULL, NULL)) return;
  int language = dwarf_srclang(&scope);
  if (language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
      language == DW_LANG_C11)
    return;
  Dwarf_Off offset = dwarf_dieoffset(declaration);
  for (int i = 0; i < SCOPES_MAX && descend(&scope, offset); i++) {
    if (dwarf_dieoffset(&scope) == offset) return;
    int tag = dwarf_tag(&scope);
    const char *word = string_of(&scope, DW_AT_name);
    if (!word) word = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    if (tag != DW_TAG_lexical_block) buffer_format(name, "%s::", word);
  }
}

/* With its namespaces and classes, without parameters; NULL if it has none, and the bare name if
 * memory runs out. GCC gives no linkage name to a function that only its own file can see. */
static const char *full_name(struct lines *lines, Dwarf_Die *entry) {
  Dwarf_Die declaration = declaration_of(*entry);
  const char *known = map_get_pointer(&lines->names, (uintptr_t)declaration.addr);
  if (known) return known;
  const char *bare = string_of(entry, DW_AT_name), *symbol = string_of(entry, DW_AT_linkage_name);
  if (!symbol) symbol = string_of(entry, DW_AT_MIPS_linkage_name);
  struct buffer *name = &lines->name;
  buffer_reset(name);
  if (!symbol || !demangle(name, symbol, DEMANGLE_NAME)) {
    if (!bare) return NULL;
    add_scopes(name, &declaration);
    buffer_add(name, bare, strcspn(bare, ";")); /* Julia ends an inlined function's name so */
  }
  char *copy = strdup(buffer_string(name));
  if (copy && !name->failed && map_put_pointer(&lines->names, (uintptr_t)declaration.addr, copy))
    return copy;
  free(copy);
  return bare;
}

/* ---- Scopes and lines ---- */

static void add_ranges(struct dwarf_unit *unit, Dwarf_Die *entry, uint32_t depth) {
  struct dwarf_scope scope = {.entry = dwarf_dieoffset(entry), .depth = depth};
  Dwarf_Addr base;
  for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &scope.start, &scope.end)) > 0;) {
    scope.start += unit->split.base;
    scope.end += unit->split.base;
    buffer_add(&unit->scopes, &scope, sizeof scope);
  }
}

static bool may_hold_code(int tag) {
  return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
         tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module ||
         tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
}

/* The unit that has the functions: this one, or the one that was split off from it. */
static Dwarf_Die *open_functions(struct lines *lines, struct dwarf_unit *unit) {
  bool is_last = unit + 1 == ITEMS(lines->units, struct dwarf_unit) +
                                 ITEM_COUNT(lines->units, struct dwarf_unit);
  if (!split_unit_open(&unit->split, lines->debug, &lines->package, &unit->entry,
                       is_last ? NULL : &unit[1].entry))
    return &unit->entry;
  dwarf_new_oom_handler(unit->split.dwarf, out_of_memory);
  return &unit->split.entry;
}

static void read_scopes(struct lines *lines, struct dwarf_unit *unit) {
  struct {
    Dwarf_Die entry;
    uint32_t depth; /* that of the scope around it */
  } path[TREE_MAX_DEPTH] = {0};
  unit->scopes_read = true;
  int level = dwarf_child(open_functions(lines, unit), &path[0].entry) == 0 ? 0 : -1;
  while (level >= 0) {
    Dwarf_Die *entry = &path[level].entry;
    int tag = dwarf_tag(entry);
    uint32_t depth = tag == DW_TAG_subprogram ? 0 : path[level].depth;
    if (tag == DW_TAG_inlined_subroutine) depth++;
    if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
      add_ranges(unit, entry, depth);
    if (may_hold_code(tag) && level + 1 < TREE_MAX_DEPTH &&
        dwarf_child(entry, &path[level + 1].entry) == 0) {
      path[++level].depth = depth;
      continue;
    }
    for (int outcome;
         level >= 0 && (outcome = dwarf_siblingof(&path[level].entry, &path[level].entry)); level--)
      if (outcome < 0) debug_info_blame(lines->debug, lines->debug->with_dwarf);
  }
}

static uint32_t number_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value;
  return dwarf_formudata(attribute_of(*entry, name, &attribute), &value) == 0 ? (uint32_t)value : 0;
}

/* Unlike dwarf_decl_file, this knows that DWARF 5 counts files from 0. */
static const char *file_of(struct dwarf_unit *unit, Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word index;
  Dwarf_Die owner;
  Dwarf_Half version;
  Dwarf_Files *files;
  if (dwarf_formudata(attribute_of(*entry, name, &attribute), &index) != 0 ||
      !dwarf_cu_die(attribute.cu, &owner, &version, NULL, NULL, NULL, NULL, NULL) ||
      (index == 0 && version < 5) ||
      dwarf_getsrcfiles(unit->split.dwarf ? &unit->entry : &owner, &files, NULL) != 0)
    return NULL;
  return dwarf_filesrc(files, index, NULL, NULL);
}

/* A constructor's code has several linkage names, but its declaration only one. */
static uint64_t variant_of(Dwarf_Die *entry) {
  Dwarf_Die declaration = declaration_of(*entry);
  const char *symbol = string_of(&declaration, DW_AT_linkage_name);
  return symbol ? hash_string(0, symbol) : number_of(entry, DW_AT_decl_column);
}

/* Adds the place of `line` of `file` in the function `entry`, which may be NULL. A line from a file
 * that is included in the function's body gets a place of its own, as if it were inlined. */
static size_t add_place(struct lines *lines, struct dwarf_unit *unit, struct native_place *places,
                        Dwarf_Die *entry, bool inlined, struct native_place at) {
  const char *name = entry ? full_name(lines, entry) : NULL;
  const char *home = entry ? file_of(unit, entry, DW_AT_decl_file) : NULL;
  const char *shown = name ? name : "(inlined)";
  size_t count = 0;
  if (home && at.file && strcmp(file_name_of(home), file_name_of(at.file)) != 0) {
    places[count++] = (struct native_place){shown, at.file, at.directory, 0, at.line, NULL, 0};
    at.line = 0;
  }
  places[count++] = (struct native_place){inlined ? shown : NULL,
                                          home ? home : at.file,
                                          at.directory,
                                          home ? number_of(entry, DW_AT_decl_line) : 0,
                                          at.line,
                                          name,
                                          home ? variant_of(entry) : 0};
  return count;
}

static size_t find_places(struct lines *lines, struct dwarf_unit *unit, uint64_t address,
                          struct native_place *places) {
  Dwarf_Off chain[LINES_MAX_DEPTH / 2];
  size_t depth = 0, count = 0;
  bool too_deep = false;
  for (EACH_ITEM(struct dwarf_scope, scope, lines->nearby)) {
    if (address < scope->start || address >= scope->end || scope->depth > depth) continue;
    too_deep = scope->depth >= sizeof chain / sizeof *chain;
    if (too_deep) break;
    chain[scope->depth] = scope->entry;
    depth = scope->depth + 1;
  }
  struct native_place at = {.directory = string_of(&unit->entry, DW_AT_comp_dir)};
  Dwarf_Line *row = too_deep ? NULL : dwarf_getsrc_die(&unit->entry, address);
  int line;
  if (row && dwarf_lineno(row, &line) == 0 && line > 0) {
    at.file = dwarf_linesrc(row, NULL, NULL);
    at.line = (uint32_t)line;
  }
  if (depth == 0) return at.file ? add_place(lines, unit, places, NULL, false, at) : 0;
  while (depth-- > 0) {
    Dwarf_Die entry;
    if (!dwarf_offdie(unit->split.dwarf ? unit->split.dwarf : lines->dwarf, chain[depth], &entry))
      return 0;
    count += add_place(lines, unit, places + count, &entry, depth > 0, at);
    at.file = file_of(unit, &entry, DW_AT_call_file);
    at.line = number_of(&entry, DW_AT_call_line);
  }
  return count;
}

static void add_start(struct lines *lines, uint64_t address, const struct extent *range) {
  if (address >= range->start && address < range->end)
    buffer_add(&lines->starts, &address, sizeof address);
}

static uint64_t row_address(Dwarf_Lines *rows, size_t index) {
  Dwarf_Addr address = 0;
  dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
  return address;
}

static void add_row_starts(struct lines *lines, struct dwarf_unit *unit,
                           const struct extent *range) {
  Dwarf_Lines *rows;
  size_t count;
  if (dwarf_getsrclines(&unit->entry, &rows, &count) != 0) {
    if (dwarf_hasattr(&unit->entry, DW_AT_stmt_list))
      debug_info_blame(lines->debug, lines->debug->with_dwarf);
    return;
  }
  size_t at = PARTITION_POINT(i, count, row_address(rows, i) < range->start);
  for (; at < count && row_address(rows, at) < range->end; at++)
    add_start(lines, row_address(rows, at), range);
}

DEFINE_ORDER(compare_addresses, uint64_t, COMPARE(*a, *b));

static bool visit_unit(struct lines *lines, struct dwarf_unit *unit, const struct extent *range,
                       lines_visitor *visit, void *context) {
  if (!unit->scopes_read) read_scopes(lines, unit);
  buffer_reset(&lines->nearby);
  buffer_reset(&lines->starts);
  add_start(lines, range->start, range);
  for (EACH_ITEM(struct dwarf_scope, scope, unit->scopes)) {
    if (scope->start >= range->end || scope->end <= range->start) continue;
    buffer_add(&lines->nearby, scope, sizeof *scope);
    add_start(lines, scope->start, range);
    add_start(lines, scope->end, range);
  }
  add_row_starts(lines, unit, range);
  if (unit->scopes.failed || lines->nearby.failed || lines->starts.failed) return false;
  uint64_t *starts = (uint64_t *)lines->starts.data;
  size_t count = lines->starts.size / sizeof *starts;
  qsort(starts, count, sizeof *starts, compare_addresses);
  for (size_t i = 0; i < count; i++) {
    struct native_place places[LINES_MAX_DEPTH];
    if (i == 0 || starts[i] != starts[i - 1])
      visit(context, starts[i], places, find_places(lines, unit, starts[i], places));
  }
  return true;
}

static bool visit_units(struct lines *lines, uint64_t start, uint64_t end, lines_visitor *visit,
                        void *context) {
  while (start < end) {
    struct extent range = {.start = start, .end = end};
    const struct extent *found = extents_find(&lines->ranges, start, &range);
    if (!found)
      visit(context, start, NULL, 0);
    else if (!visit_unit(lines, (struct dwarf_unit *)lines->units.data + found->rank, &range, visit,
                         context))
      return false;
    start = range.end;
  }
  return true;
}

bool lines_visit(struct lines *lines, uint64_t start, uint64_t end, lines_visitor *visit,
                 void *context) {
  if (!lines->dwarf) return go_table_visit(&lines->go_table, start, end, visit, context);
  if (setjmp(escape)) lines->broken = true;
  return !lines->broken && visit_units(lines, start, end, visit, context);
}
