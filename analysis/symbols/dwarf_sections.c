/* The sections become those of an ELF file that libelf builds in memory and never writes. */
#include "analysis/symbols/dwarf_sections.h"

static Elf_Scn *add_section(Elf *elf, size_t name, unsigned type, struct text bytes) {
  Elf_Scn *section = elf_newscn(elf);
  Elf_Data *data = elf_newdata(section);
  GElf_Shdr header = {.sh_name = (GElf_Word)name, .sh_type = type, .sh_size = bytes.size};
  if (!data || !gelf_update_shdr(section, &header)) return NULL;
  data->d_buf = (void *)bytes.data;
  data->d_size = bytes.size;
  return section;
}

/* `names` must last until libdw has seen the file. */
static bool fill(Elf *elf, GElf_Ehdr header, const struct dwarf_section *sections, size_t count,
                 struct buffer *names) {
  if (!gelf_newehdr(elf, header.e_ident[EI_CLASS])) return false;
  buffer_add(names, "", 1);
  for (const struct dwarf_section *at = sections; at < sections + count; at++) {
    if (at->bytes.size && !add_section(elf, names->size, SHT_PROGBITS, at->bytes)) return false;
    buffer_add(names, at->name, strlen(at->name) + 1);
  }
  header.e_shstrndx = (GElf_Half)elf_ndxscn(add_section(elf, 0, SHT_STRTAB, buffer_text(names)));
  header.e_phnum = header.e_shnum = 0;
  return header.e_shstrndx && !names->failed && gelf_update_ehdr(elf, &header);
}

Dwarf *dwarf_sections_open(const struct elf_file *origin, const struct dwarf_section *sections,
                           size_t count) {
  GElf_Ehdr header;
  struct buffer names = {0};
  Elf *elf = gelf_getehdr(origin->elf, &header) ? elf_clone(origin->elf, ELF_C_EMPTY) : NULL;
  Dwarf *dwarf = elf && fill(elf, header, sections, count, &names)
                     ? dwarf_begin_elf(elf, DWARF_C_READ, NULL)
                     : NULL;
  buffer_free(&names);
  if (!dwarf) elf_end(elf);
  return dwarf;
}

void dwarf_sections_close(Dwarf *dwarf) {
  Elf *elf = dwarf_getelf(dwarf);
  dwarf_end(dwarf);
  elf_end(elf);
}
