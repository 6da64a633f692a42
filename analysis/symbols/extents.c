#include "analysis/symbols/extents.h"

#include "analysis/machine/instruction.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

void extents_add(struct buffer *list, struct extent extent) {
  if (extent.start < extent.end) buffer_add(list, &extent, sizeof extent);
}

DEFINE_ORDER(compare, struct extent, RISING(start), RISING(rank),
             (a->name && b->name ? strcmp(a->name, b->name) : 0));

void extents_normalize(struct buffer *list) {
  struct extent *extents = ITEMS(*list, struct extent);
  size_t count = ITEM_COUNT(*list, struct extent), kept = 1;
  if (count == 0) return;
  qsort(extents, count, sizeof *extents, compare);
  for (size_t i = 1; i < count; i++) {
    struct extent *last = &extents[kept - 1];
    if (extents[i].start == last->start) continue;
    if (extents[i].start < last->end) {
      if (extents[i].flags & EXTENT_UNSIZED && !(last->flags & EXTENT_UNSIZED)) continue;
      last->end = extents[i].start;
    }
    extents[kept++] = extents[i];
  }
  list->size = kept * sizeof *extents;
}

const struct extent *extents_find(const struct buffer *list, uint64_t address,
                                  struct extent *bounds) {
  const struct extent *extents = ITEMS(*list, struct extent), *found = NULL;
  size_t count = ITEM_COUNT(*list, struct extent),
         low = PARTITION_POINT(i, count, extents[i].start <= address);
  if (low > 0 && address < extents[low - 1].end) found = &extents[low - 1];
  if (!bounds) return found;
  uint64_t gap_start = low > 0 ? extents[low - 1].end : 0;
  uint64_t gap_end = low < count ? extents[low].start : UINT64_MAX;
  uint64_t start = found ? found->start : gap_start, end = found ? found->end : gap_end;
  if (start > bounds->start) bounds->start = start;
  if (end < bounds->end) bounds->end = end;
  return found;
}

void extents_add_code_sections(struct buffer *list, const struct elf_file *file) {
  GElf_Shdr header;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
    if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
      extents_add(list,
                  (struct extent){.start = header.sh_addr, .end = header.sh_addr + header.sh_size});
  if (list->size > 0) return;
  GElf_Phdr segment; /* the section headers were stripped too */
  for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
    if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
      extents_add(list, (struct extent){.start = segment.p_vaddr,
                                        .end = segment.p_vaddr + segment.p_filesz});
}

/* ---- Names: from symbol tables, and from the relocations of GOT slots and stubs ---- */

enum { STUB_SIZE = 16, STUBS_MAX_SIZE = 16 << 20, VERSION_HIDDEN = 0x8000 };

struct symbol_table {
  Elf *elf;
  Elf_Data *symbols;
  Elf_Data *versions; /* or NULL */
  size_t names;       /* the index of its string section */
};

static Elf_Scn *section_of_type(Elf *elf, unsigned type, GElf_Shdr *header) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
    if (gelf_getshdr(section, header) && header->sh_type == type) return section;
  return NULL;
}

static struct symbol_table table_of(Elf *elf, unsigned type) {
  GElf_Shdr header = {0};
  struct symbol_table table = {elf, elf_getdata(section_of_type(elf, type, &header), NULL), NULL,
                               0};
  table.names = header.sh_link;
  if (type == SHT_DYNSYM)
    table.versions = elf_getdata(section_of_type(elf, SHT_GNU_versym, &header), NULL);
  return table;
}

/* The symbol's name, which may be empty; NULL past the end. */
static const char *symbol_at(const struct symbol_table *table, int index, GElf_Sym *symbol) {
  if (!table->symbols || !gelf_getsym(table->symbols, index, symbol)) return NULL;
  const char *name = elf_strptr(table->elf, table->names, symbol->st_name);
  return name ? name : "";
}

static bool is_old_version(const struct symbol_table *table, int index) {
  GElf_Versym version;
  return table->versions && gelf_getversym(table->versions, index, &version) &&
         version & VERSION_HIDDEN;
}

/* Among aliases, the name that a programmer would have written: malloc, not __libc_malloc. */
static uint32_t rank_of(const GElf_Sym *symbol, const char *name, bool old_version) {
  size_t underscores = strspn(name, "_"), length = strlen(name);
  uint32_t rank = symbol->st_size == 0;
  rank = rank << 1 | (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE);
  rank = rank << 1 | (strchr(name, '@') != NULL);
  rank = rank << 1 | (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
  rank = rank << 1 | old_version;
  rank = rank << 2 | (uint32_t)(underscores < 3 ? underscores : 3);
  return rank << 16 | (uint32_t)(length < UINT16_MAX ? length : UINT16_MAX);
}

static void add_table(struct buffer *list, Elf *elf, unsigned table_type) {
  struct symbol_table table = table_of(elf, table_type);
  GElf_Sym symbol;
  const char *name;
  for (int i = 0; (name = symbol_at(&table, i, &symbol)); i++) {
    unsigned type = GELF_ST_TYPE(symbol.st_info);
    GElf_Shdr section;
    if (!name[0] || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE) continue;
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE && type != STT_OBJECT)
      continue;
    if (!gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &section)) continue;
    if (!(section.sh_flags & SHF_ALLOC)) continue;
    struct extent extent = {symbol.st_value, symbol.st_value + symbol.st_size, name, 0,
                            rank_of(&symbol, name, is_old_version(&table, i))};
    if (!(section.sh_flags & SHF_EXECINSTR)) {
      extent.flags = EXTENT_DATA;
    } else if (symbol.st_size == 0) {
      extent.flags = EXTENT_UNSIZED | (table_type == SHT_DYNSYM ? EXTENT_EXPORTED : 0);
      extent.end = section.sh_addr + section.sh_size;
    }
    extents_add(list, extent);
  }
}

void extents_add_symbols(struct buffer *list, const struct elf_file *file) {
  add_table(list, file->elf, SHT_SYMTAB);
  add_table(list, file->elf, SHT_DYNSYM);
}

bool exports_read(const struct elf_file *file, struct map *exports) {
  struct symbol_table table = table_of(file->elf, SHT_DYNSYM);
  GElf_Sym symbol;
  const char *name;
  for (int i = 0; (name = symbol_at(&table, i, &symbol)); i++) {
    unsigned type = GELF_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF || is_old_version(&table, i)) continue;
    uint64_t value = type == STT_FUNC ? symbol.st_value + 1 : type == STT_GNU_IFUNC;
    if (value && !map_put(exports, hash_string(0, name), value)) return false;
  }
  return true;
}

/* A relocation names a symbol, or else gives the address of a function that chooses one. */
static const char *slot_name(const struct symbol_table *table, const GElf_Rela *relocation,
                             const struct buffer *symbols) {
  GElf_Sym symbol;
  if (GELF_R_SYM(relocation->r_info))
    return symbol_at(table, (int)GELF_R_SYM(relocation->r_info), &symbol);
  const struct extent *chooser = extents_find(symbols, (uint64_t)relocation->r_addend, NULL);
  return chooser && chooser->start == (uint64_t)relocation->r_addend ? chooser->name : NULL;
}

void extents_add_slots(struct buffer *list, const struct elf_file *file,
                       const struct buffer *symbols) {
  struct symbol_table table = table_of(file->elf, SHT_DYNSYM);
  GElf_Shdr header, got, got_plt;
  if (!elf_file_section(file, ".got", &got)) got = (GElf_Shdr){0};
  if (!elf_file_section(file, ".got.plt", &got_plt)) got_plt = (GElf_Shdr){0};
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA) continue;
    Elf_Data *data = header.sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;
    GElf_Rela relocation;
    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
      uint64_t slot = relocation.r_offset;
      if (slot - got.sh_addr >= got.sh_size && slot - got_plt.sh_addr >= got_plt.sh_size) continue;
      const char *name = slot_name(&table, &relocation, symbols);
      if (name && name[0])
        extents_add(list, (struct extent){.start = slot, .end = slot + sizeof slot, .name = name});
    }
  }
}

static void add_stubs_of(struct buffer *list, const GElf_Shdr *section, const char *bytes,
                         const struct buffer *slots) {
  uint64_t stub_size = section->sh_entsize ? section->sh_entsize : STUB_SIZE;
  for (uint64_t at = 0; at < section->sh_size;) {
    struct instruction instruction =
        instruction_decode(bytes + at, section->sh_size - at, section->sh_addr + at);
    const struct extent *slot = extents_find(slots, instruction.memory, NULL);
    uint64_t start = section->sh_addr + at / stub_size * stub_size;
    if (instruction.flow == FLOW_JUMP && slot)
      extents_add(list, (struct extent){start, start + stub_size, slot->name, EXTENT_STUB, 0});
    at += instruction.size;
  }
}

void extents_add_stubs(struct buffer *list, const struct elf_file *file,
                       const struct buffer *slots) {
  static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    GElf_Shdr section;
    struct buffer bytes = {0};
    if (elf_file_section(file, names[i], &section) && section.sh_size <= STUBS_MAX_SIZE &&
        elf_file_read(file, section.sh_addr, section.sh_size, &bytes))
      add_stubs_of(list, &section, bytes.data, slots);
    list->failed |= bytes.failed;
    buffer_free(&bytes);
  }
}

/* ---- Unwind entries ---- */

/* The ranges that .eh_frame describes: they bound the functions of a stripped file. libdw splits
 * the section into entries, but leaves an entry's two addresses encoded. */

enum { FORMAT_BITS = 0x0f, BASE_BITS = 0x70, ENCODING_KNOWN = 0x100 };

static uint64_t read_encoded(struct cursor *cursor, unsigned encoding) {
  uint64_t value = 0;
  switch (encoding & FORMAT_BITS) {
  case DW_EH_PE_udata4: return cursor_u32(cursor);
  case DW_EH_PE_sdata4: return (uint64_t)(int64_t)(int32_t)cursor_u32(cursor);
  case DW_EH_PE_absptr:
  case DW_EH_PE_udata8:
  case DW_EH_PE_sdata8: cursor_read(cursor, &value, sizeof value); return value;
  default: cursor->failed = true; return 0;
  }
}

/* How the entries that share this common entry encode their addresses. */
static unsigned encoding_of(const Dwarf_CIE *common) {
  if (common->augmentation[0] != 'z') return DW_EH_PE_absptr;
  struct cursor data = cursor_over(common->augmentation_data, common->augmentation_data_size);
  for (const char *letter = common->augmentation + 1; *letter; letter++) {
    if (*letter == 'R') return cursor_u8(&data);
    if (*letter == 'L') cursor_u8(&data);
    if (*letter == 'P') read_encoded(&data, cursor_u8(&data));
  }
  return DW_EH_PE_absptr;
}

static void add_entry(struct buffer *list, const Dwarf_FDE *entry, unsigned encoding,
                      uint64_t own_address) {
  struct cursor cursor = cursor_over(entry->start, (size_t)(entry->end - entry->start));
  uint64_t start = read_encoded(&cursor, encoding);
  uint64_t size = read_encoded(&cursor, encoding);
  if ((encoding & BASE_BITS) == DW_EH_PE_pcrel) start += own_address;
  if (!cursor.failed) extents_add(list, (struct extent){.start = start, .end = start + size});
}

void extents_add_unwind_entries(struct buffer *list, const struct elf_file *file) {
  GElf_Shdr header;
  Elf_Data *data = elf_getdata(elf_file_section(file, ".eh_frame", &header), NULL);
  const unsigned char *identity = (const unsigned char *)elf_getident(file->elf, NULL);
  if (!data || !data->d_buf || !identity) return;
  struct map encodings = {0};
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next; dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (!map_put(&encodings, at, ENCODING_KNOWN | encoding_of(&entry.cie))) list->failed = true;
      continue;
    }
    unsigned encoding = (unsigned)map_get(&encodings, entry.fde.CIE_pointer);
    uint64_t offset = (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
    if (encoding) add_entry(list, &entry.fde, encoding, header.sh_addr + offset);
  }
  map_free(&encodings);
}

/* ---- Code with no tables at all ---- */

enum { BARE_LEAST_SIZE = 64 << 10, BARE_MAX_SIZE = 4 << 20 };

static void add_called_in(struct buffer *list, const struct elf_file *file, struct extent stretch) {
  struct buffer bytes = {0};
  uint64_t size = stretch.end - stretch.start;
  if (size < BARE_LEAST_SIZE || size > BARE_MAX_SIZE ||
      !elf_file_read(file, stretch.start, size, &bytes))
    size = 0;
  for (uint64_t at = 0; at < size;) {
    struct instruction instruction =
        instruction_decode(bytes.data + at, size - at, stretch.start + at);
    if (instruction.flow == FLOW_CALL && instruction.target >= stretch.start)
      extents_add(list, (struct extent){.start = instruction.target, .end = stretch.end});
    at += instruction.size;
  }
  buffer_free(&bytes);
}

void extents_add_called_code(struct buffer *entries, const struct elf_file *file,
                             const struct buffer *sections, const struct buffer *symbols) {
  struct buffer called = {0};
  for (EACH_ITEM(struct extent, section, *sections))
    for (uint64_t at = section->start; at < section->end;) {
      struct extent stretch = *section;
      if (!extents_find(entries, at, &stretch) && !extents_find(symbols, at, &stretch))
        add_called_in(&called, file, stretch);
      at += minimum(section->end - at, BARE_LEAST_SIZE);
      if (at < stretch.end) at = stretch.end;
    }
  buffer_add(entries, called.data, called.size);
  entries->failed |= called.failed;
  buffer_free(&called);
}
