/* Names from an ELF file: its symbol tables, and the relocations that name GOT slots and stubs. */
#include "analysis/machine/instruction.h"
#include "analysis/symbols/extents.h"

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

void exports_visit(const struct elf_file *file,
                   void (*visit)(void *context, const char *name, uint64_t address),
                   void *context) {
  struct symbol_table table = table_of(file->elf, SHT_DYNSYM);
  GElf_Sym symbol;
  const char *name;
  for (int i = 0; (name = symbol_at(&table, i, &symbol)); i++) {
    unsigned type = GELF_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF || is_old_version(&table, i)) continue;
    if (type == STT_FUNC) visit(context, name, symbol.st_value);
    if (type == STT_GNU_IFUNC) visit(context, name, 0);
  }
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
