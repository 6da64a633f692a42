/* Callgrind's format, with a cost for each instruction. It knows only callers and callees, so an
 * inlined function is one that is called from the instruction that it runs in. */
#include "analysis/export/exporting.h"
#include "analysis/views/database.h"
#include "analysis/views/distinct_names.h"
#include "protocol/base/text.h"

#include <elf.h>
#include <inttypes.h>
#include <stdlib.h>

/* ---- An ELF file of generated code, for tools that get their instructions from objdump ---- */

struct code_piece {
  uint32_t code;
  uint64_t address;
  struct text bytes; /* not empty */
};

enum {
  LAYER_SHIFT = 48, /* above any address that a program has */
  MAX_LAYERS = 1 << 15,
  MAX_GAP = 4096, /* between pieces of one section */
  SYMBOLS_SECTION = 1,
  NAMES_SECTION,
  FIRST_CODE_SECTION
};

/* The first of the names, which sections and symbols share. */
static const char SECTION_NAMES[] = "\0.symtab\0.strtab\0.text";
enum { SYMBOLS_NAME = 1, NAMES_NAME = 9, CODE_NAME = 17 };

DEFINE_ORDER(compare_pieces, struct code_piece, RISING(address), RISING(code));

/* Puts each piece in the lowest layer in which its memory is free. */
static void separate(struct code_piece *pieces, size_t count, uint64_t *layer_ends) {
  qsort(pieces, count, sizeof *pieces, compare_pieces);
  for (struct code_piece *piece = pieces; piece < pieces + count; piece++) {
    uint64_t layer = 0;
    while (layer < MAX_LAYERS && layer_ends[layer] > piece->address) layer++;
    if (layer == MAX_LAYERS || piece->address >> LAYER_SHIFT || !piece->address) {
      piece->address = 0;
      continue;
    }
    layer_ends[layer] = piece->address + piece->bytes.size;
    piece->address |= layer << LAYER_SHIFT;
  }
  qsort(pieces, count, sizeof *pieces, compare_pieces);
}

struct elf_layout {
  struct buffer sections, symbols, names, contents;
  struct map named; /* the addresses that have a symbol */
};

static size_t section_count(const struct elf_layout *layout) {
  return layout->sections.size / sizeof(Elf64_Shdr);
}

static Elf64_Shdr *section_at(const struct elf_layout *layout, size_t index) {
  return (Elf64_Shdr *)layout->sections.data + index;
}

static void add_symbol(struct elf_layout *layout, struct text name, size_t section,
                       uint64_t address, uint64_t size) {
  Elf64_Sym symbol = {.st_name = (Elf64_Word)layout->names.size,
                      .st_info = ELF64_ST_INFO(STB_GLOBAL, size ? STT_FUNC : STT_NOTYPE),
                      .st_shndx = (Elf64_Section)section,
                      .st_value = address,
                      .st_size = size};
  buffer_add(&layout->symbols, &symbol, sizeof symbol);
  layout->symbols.failed |= !map_put(&layout->named, address, true);
  text_add_visible(&layout->names, name);
  buffer_add(&layout->names, "", 1);
}

static bool place(struct elf_layout *layout, const struct code_piece *piece, const char *name) {
  Elf64_Shdr *section = section_at(layout, section_count(layout) - 1);
  uint64_t gap = piece->address - (section->sh_addr + section->sh_size);
  if (section->sh_type != SHT_PROGBITS || gap > MAX_GAP) {
    if (section_count(layout) == SHN_LORESERVE - 1) return false;
    section = buffer_extend(&layout->sections, sizeof *section);
    if (!section) return false;
    *section = (Elf64_Shdr){CODE_NAME,
                            SHT_PROGBITS,
                            SHF_ALLOC | SHF_EXECINSTR,
                            piece->address,
                            sizeof(Elf64_Ehdr) + layout->contents.size,
                            .sh_addralign = 1};
    gap = 0;
  }
  buffer_extend(&layout->contents, gap);
  buffer_add(&layout->contents, piece->bytes.data, piece->bytes.size);
  section->sh_size += gap + piece->bytes.size;
  add_symbol(layout, text_of(name), section_count(layout) - 1, piece->address, piece->bytes.size);
  return true;
}

/* Without these, objdump would call each target after the nearest piece below it. */
static void name_targets(struct elf_layout *layout, struct model *model,
                         const struct code_piece *piece) {
  uint64_t layer = piece->address >> LAYER_SHIFT << LAYER_SHIFT;
  struct table_reading reading =
      READING(model, "SELECT address, name FROM reference WHERE code = ?1",
              model->code_ids.of[piece->code]);
  while (reading_next(&reading)) {
    uint64_t address = field_number(reading.fields[0]) | layer;
    if (!map_get(&layout->named, address))
      add_symbol(layout, field_bytes(reading.fields[1]), SHN_ABS, address, 0);
  }
}

/* The header, the code, the names, the symbols and the sections, in that order. */
static void write_layout(struct elf_layout *layout, struct encoder *encoder) {
  uint64_t names = sizeof(Elf64_Ehdr) + layout->contents.size;
  buffer_extend(&layout->names, -(names + layout->names.size) % sizeof(Elf64_Addr));
  uint64_t symbols = names + layout->names.size;
  *section_at(layout, NAMES_SECTION) = (Elf64_Shdr){
      NAMES_NAME, SHT_STRTAB, .sh_offset = names, .sh_size = layout->names.size, .sh_addralign = 1};
  *section_at(layout, SYMBOLS_SECTION) = (Elf64_Shdr){SYMBOLS_NAME,
                                                      SHT_SYMTAB,
                                                      .sh_offset = symbols,
                                                      .sh_size = layout->symbols.size,
                                                      .sh_link = NAMES_SECTION,
                                                      .sh_info = 1,
                                                      .sh_addralign = sizeof(Elf64_Addr),
                                                      .sh_entsize = sizeof(Elf64_Sym)};
  Elf64_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       .e_type = ET_EXEC,
                       .e_machine = INSTRUCTION_ELF_MACHINE,
                       .e_version = EV_CURRENT,
                       .e_shoff = symbols + layout->symbols.size,
                       .e_ehsize = sizeof header,
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = (Elf64_Half)section_count(layout),
                       .e_shstrndx = NAMES_SECTION};
  buffer_add(&encoder->bytes, &header, sizeof header);
  const struct buffer *parts[] = {&layout->contents, &layout->names, &layout->symbols,
                                  &layout->sections};
  for (size_t i = 0; i < 4; i++) {
    buffer_add(&encoder->bytes, parts[i]->data, parts[i]->size);
    encoder->bytes.failed |= parts[i]->failed;
    encoder_drain(encoder);
  }
}

/* Writes the pieces to the export's second file, and sorts them. Each keeps its address unless
 * another lies there; then the address gets high bits, which leaves distances as they were. It
 * becomes 0 for a piece that there is no room for. */
static void code_file_write(struct export_job *export, struct code_piece *pieces, size_t count) {
  struct view *view = export->view;
  uint64_t *layer_ends = POOL_ARRAY(&view->pool, uint64_t, MAX_LAYERS);
  struct elf_layout layout = {0};
  view->pool.failed |= !buffer_extend(&layout.sections, FIRST_CODE_SECTION * sizeof(Elf64_Shdr));
  if (view_ok(view)) {
    separate(pieces, count, layer_ends);
    buffer_extend(&layout.symbols, sizeof(Elf64_Sym));
    buffer_add(&layout.names, SECTION_NAMES, sizeof SECTION_NAMES);
    size_t left_out = 0;
    for (struct code_piece *piece = pieces; piece < pieces + count; piece++) {
      if (piece->address && place(&layout, piece, export->model->codes[piece->code].name)) continue;
      piece->address = 0;
      left_out++;
    }
    for (size_t i = 0; i < count; i++)
      if (pieces[i].address) name_targets(&layout, export->model, &pieces[i]);
    write_layout(&layout, export->companion);
    if (left_out)
      rows_add_note(view->rows,
                    "%s has no room for %zu pieces of code, so their samples have no address."
                    " Export a shorter time.",
                    export->companion->path, left_out);
  }
  buffer_free(&layout.sections);
  buffer_free(&layout.symbols);
  buffer_free(&layout.names);
  buffer_free(&layout.contents);
  map_free(&layout.named);
}

/* ---- The profile ---- */

#define OWN_COST UINT32_MAX

struct cost {
  uint32_t function, line;
  uint32_t callee; /* a function, or OWN_COST */
  uint64_t address;
  struct amount amount;
};

struct callgrind {
  struct export_job *export;
  const struct model *model;
  struct encoder *encoder;
  struct stack_tree tree;
  uint64_t *addresses; /* by frame: where its instruction begins in its function's object, or 0 */
  struct cost *costs;
  size_t cost_count;
  const char *const *function_names;
  struct map objects, files, functions; /* each -> the number that its name was given */
};

/* ---- Addresses ---- */

/* A reader looks for a function's instructions in one file only. */
static bool is_in_own_object(const struct model *model, const struct model_frame *frame) {
  return model->codes[frame->code].library == model->functions[frame->function].library;
}

static struct text bytes_without_data(struct pool *pool, const struct disassembly *listing) {
  char *bytes = POOL_ARRAY(pool, char, listing->bytes.size);
  if (!bytes) return text_of("");
  memset(bytes, '?', listing->bytes.size);
  for (uint32_t i = 0; i < listing->count; i++) {
    const struct listed_instruction *instruction = &listing->instructions[i];
    if (!instruction->decoded.valid) continue;
    memcpy(bytes + instruction->offset, listing->bytes.data + instruction->offset,
           instruction->decoded.size);
    instruction_erase_data(bytes + instruction->offset, instruction->decoded.size);
  }
  return (struct text){bytes, listing->bytes.size};
}

/* Gives the frames in some code the offsets of their instructions, plus one. */
static struct code_piece locate(struct callgrind *callgrind, const struct code_index *index,
                                uint32_t code) {
  struct view scratch = export_scratch(callgrind->export);
  struct code_piece piece = {code, .address = callgrind->model->codes[code].address};
  struct disassembly listing;
  bool native = callgrind->model->codes[code].library;
  bool read = code_index_disassemble(index, &scratch, code, &listing);
  for (uint32_t at = index->starts[code]; read && at < index->starts[code + 1]; at++) {
    const struct model_frame *frame = &callgrind->model->frames[index->frames[at]];
    uint32_t found = disassembly_find(&listing, frame->offset);
    if (found < listing.count && is_in_own_object(callgrind->model, frame))
      callgrind->addresses[index->frames[at]] = listing.instructions[found].offset + 1;
  }
  if (read && !native && listing.bytes.size) {
    piece.address = listing.address;
    piece.bytes = bytes_without_data(&callgrind->export->view->pool, &listing);
  }
  export_scratch_end(&scratch);
  return piece;
}

static bool find_addresses(struct callgrind *callgrind) {
  struct export_job *export = callgrind->export;
  const struct model *model = callgrind->model;
  struct pool *pool = &export->view->pool;
  uint32_t code_count = model->code_ids.count;
  struct code_index index;
  bool *wanted = POOL_ARRAY(pool, bool, code_count);
  uint64_t *starts = POOL_ARRAY(pool, uint64_t, code_count);
  struct code_piece *pieces = POOL_ARRAY(pool, struct code_piece, code_count);
  if (!code_index_make(export, &index)) return false;
  for (uint32_t node = 1; node < callgrind->tree.count; node++)
    wanted[tree_frame(model, &callgrind->tree, node)->code] = true;
  size_t count = 0;
  for (uint32_t code = 1; code < code_count && view_ok(export->view); code++) {
    if (!wanted[code]) continue;
    export_progress(export, "decoding instructions", code, code_count);
    pieces[count] = locate(callgrind, &index, code);
    starts[code] = pieces[count].address;
    count += pieces[count].bytes.size > 0;
  }
  if (view_ok(export->view)) code_file_write(export, pieces, count);
  for (size_t i = 0; i < count; i++) starts[pieces[i].code] = pieces[i].address;
  for (uint32_t frame = 1; frame < model->frame_ids.count; frame++) {
    uint64_t start = starts[model->frames[frame].code], *address = &callgrind->addresses[frame];
    *address = start && *address ? start + *address - 1 : 0;
  }
  return view_ok(export->view);
}

/* ---- Costs ---- */

static void add_cost(struct callgrind *callgrind, uint32_t node, uint32_t callee,
                     struct amount amount) {
  const struct model_frame *frame = tree_frame(callgrind->model, &callgrind->tree, node);
  if (amount.samples)
    callgrind->costs[callgrind->cost_count++] =
        (struct cost){frame->function, frame->line, callee,
                      callgrind->addresses[callgrind->tree.frames[node]], amount};
}

static uint64_t call_into(const struct callgrind *callgrind, uint32_t node) {
  const struct stack_tree *tree = &callgrind->tree;
  return pair(tree_frame(callgrind->model, tree, tree->parents[node])->function,
              tree_frame(callgrind->model, tree, node)->function);
}

/* Walks the tree depth first, so that under recursion only the outermost call from one function to
 * another counts a sample. */
static bool gather_costs(struct callgrind *callgrind) {
  const struct stack_tree *tree = &callgrind->tree;
  struct pool *pool = &callgrind->export->view->pool;
  uint32_t *children = POOL_ARRAY(pool, uint32_t, tree->count); /* the next to visit */
  uint32_t *siblings = POOL_ARRAY(pool, uint32_t, tree->count);
  callgrind->costs = POOL_ARRAY(pool, struct cost, 2 * (size_t)tree->count);
  if (!view_ok(callgrind->export->view)) return false;
  for (uint32_t node = 1; node < tree->count; node++) {
    siblings[node] = children[tree->parents[node]];
    children[tree->parents[node]] = node;
  }
  struct map open = {0}; /* a call that is on the way from the root -> the outermost node of it */
  for (uint32_t node = 0; node || children[0];) {
    uint32_t child = children[node];
    if (!child) {
      if (map_get(&open, call_into(callgrind, node)) == node)
        map_remove(&open, call_into(callgrind, node));
      node = tree->parents[node];
      continue;
    }
    children[node] = siblings[child];
    add_cost(callgrind, child, OWN_COST, tree->self[child]);
    if (node && !map_get(&open, call_into(callgrind, child))) {
      pool_put(pool, &open, call_into(callgrind, child), child);
      add_cost(callgrind, node, tree_frame(callgrind->model, tree, child)->function,
               tree->total[child]);
    }
    node = child;
  }
  map_free(&open);
  return view_ok(callgrind->export->view);
}

DEFINE_ORDER(compare_costs, struct cost, RISING(function), RISING(address), RISING(line),
             FALLING(callee));

/* ---- Names ---- */

typedef void name_speller(struct buffer *out, const char *name);

static void spell_name(struct buffer *out, const char *name) {
  if (*name == ' ') buffer_add_string(out, "\\x20");
  text_add_visible(out, text_of(name + (*name == ' ')));
}

/* The format has no escapes, so a path keeps its bytes. One that a line cannot hold, or that a
 * terminal would obey, is spelled out in brackets. */
static void spell_path(struct buffer *out, const char *path) {
  bool is_plain = *path != ' ';
  for (const unsigned char *at = (const unsigned char *)path; *at; at++)
    is_plain &= (*at >= ' ' || *at == '\t') && !(at[0] == 0xc2 && at[1] < 0xa0);
  if (is_plain) {
    buffer_add_string(out, path);
    return;
  }
  buffer_add_string(out, "<");
  text_add_visible(out, text_of(path));
  buffer_add_string(out, ">");
}

/* Numbering every name also keeps one that begins with "(1)" from being taken for a number. */
static void write_name(struct callgrind *callgrind, const char *field, struct map *numbers,
                       uint64_t key, const char *name, name_speller *spell) {
  uint64_t number = map_get(numbers, key);
  struct encoder *encoder = callgrind->encoder;
  encoder_add(encoder, field);
  encoder_add(encoder, "=(");
  buffer_add_decimal(&encoder->bytes, number ? number : numbers->count + 1);
  encoder_add(encoder, number ? ")" : ") ");
  if (!number) {
    encoder->bytes.failed |= !map_put(numbers, key, numbers->count + 1);
    spell(&encoder->bytes, name);
  }
  encoder_add(encoder, "\n");
}

/* KCachegrind looks for an object without a folder beside the profile. */
static const char *object_name(const struct callgrind *callgrind, uint32_t library) {
  struct export_job *export = callgrind->export;
  return library ? export_library_file(export, library) : basename(export->companion->path);
}

static void write_function(struct callgrind *callgrind, uint32_t function, bool called) {
  const struct model_function *known = &callgrind->model->functions[function];
  const char *file = export_file(callgrind->export, function) ?: "???";
  write_name(callgrind, called ? "cob" : "ob", &callgrind->objects, known->library,
             object_name(callgrind, known->library), spell_path);
  write_name(callgrind, called ? "cfi" : "fl", &callgrind->files, hash_string(0, file), file,
             spell_path);
  write_name(callgrind, called ? "cfn" : "fn", &callgrind->functions, function,
             callgrind->function_names[function], spell_name);
}

/* ---- The file ---- */

static void write_header_line(struct buffer *out, const char *start, const char *text) {
  buffer_add_string(out, start);
  text_add_visible(out, text_of(text));
  buffer_add_string(out, "\n");
}

static void write_header(struct callgrind *callgrind) {
  struct view *view = callgrind->export->view;
  struct buffer *out = &callgrind->encoder->bytes;
  buffer_add_string(out, "# callgrind format\nversion: 1\ncreator: vmscope " VMSCOPE_VERSION "\n");
  const char *text = export_title(callgrind->export);
  if (text) write_header_line(out, "cmd: ", text);
  write_header_line(
      out, "desc: Note: ",
      "In generated code, bytes of 0x3f stand for numbers that may be the program's data.");
  for (size_t i = 0; (text = export_note(callgrind->export, i)); i++)
    write_header_line(out, "desc: Note: ", text);
  buffer_format(
      out, "positions: instr line\nevents: Nanoseconds Samples\nsummary: %" PRIu64 " %" PRIu64 "\n",
      view->selection.whole.weight, view->selection.whole.samples);
}

/* How often a function was called is not known; its samples are given instead, since 0 would
 * mislead. */
static void write_cost(struct callgrind *callgrind, const struct cost *cost) {
  struct buffer *out = &callgrind->encoder->bytes;
  if (cost->callee != OWN_COST) {
    write_function(callgrind, cost->callee, true);
    buffer_format(out, "calls=%" PRIu64 " 0 %u\n", cost->amount.samples,
                  callgrind->model->functions[cost->callee].line);
  }
  buffer_format(out, "0x%" PRIx64 " %u %" PRIu64 " %" PRIu64 "\n", cost->address, cost->line,
                cost->amount.weight, cost->amount.samples);
}

static void write_costs(struct callgrind *callgrind) {
  struct cost *costs = callgrind->costs;
  size_t count = callgrind->cost_count;
  qsort(costs, count, sizeof *costs, compare_costs);
  for (size_t at = 0, next; at < count && encoder_drain(callgrind->encoder); at = next) {
    export_progress(callgrind->export, "writing costs", at, count);
    if (!at || costs[at - 1].function != costs[at].function) {
      encoder_add(callgrind->encoder, "\n");
      write_function(callgrind, costs[at].function, false);
    }
    for (next = at + 1; next < count && compare_costs(&costs[at], &costs[next]) == 0; next++)
      amount_add(&costs[at].amount, costs[next].amount);
    write_cost(callgrind, &costs[at]);
  }
}

void write_callgrind(struct export_job *export) {
  const struct model *model = export->model;
  struct pool *pool = &export->view->pool;
  struct callgrind callgrind = {export, model, export->encoder,
                                .addresses = POOL_ARRAY(pool, uint64_t, model->frame_ids.count),
                                .function_names = distinct_names(export->view, NAMING_SHORT)};
  if (!stack_tree_make(export, TREE_OF_FRAMES, export->machinery, &callgrind.tree) ||
      !find_addresses(&callgrind) || !gather_costs(&callgrind))
    return;
  tree_note_ranges(export, &callgrind.tree);
  write_header(&callgrind);
  write_costs(&callgrind);
  map_free(&callgrind.objects);
  map_free(&callgrind.files);
  map_free(&callgrind.functions);
}
