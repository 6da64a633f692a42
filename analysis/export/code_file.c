#include "analysis/export/code_file.h"

#include "analysis/views/database.h"
#include "protocol/base/text.h"

#include <elf.h>
#include <stdlib.h>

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

static int compare_pieces(const void *left, const void *right) {
  const struct code_piece *a = left, *b = right;
  return COMPARE(a->address, b->address) ?: COMPARE(a->code, b->code);
}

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

void code_file_write(struct export_job *export, struct code_piece *pieces, size_t count) {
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
