/* libdw gets an ELF image that has only headers, and whose sections' data point elsewhere. */
#include "analysis/symbols/dwarf_sections.h"

#include <stdlib.h>

enum { FIRST_SECTION = 2 }; /* after the null section, and that of the names */

static void write_headers(struct buffer *image, GElf_Ehdr header,
                          const struct dwarf_section *sections, size_t count) {
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = (Elf64_Half)(FIRST_SECTION + count);
  header.e_shstrndx = 1;
  buffer_add(image, &header, sizeof header);
  buffer_extend(image, header.e_shnum * sizeof(Elf64_Shdr));
  size_t names = image->size;
  buffer_extend(image, 1); /* the empty name */
  for (size_t i = 0; i < count; i++)
    buffer_add(image, sections[i].name, strlen(sections[i].name) + 1);
  if (image->failed) return;
  Elf64_Shdr *table = (Elf64_Shdr *)(image->data + header.e_shoff);
  table[1] =
      (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = image->size - names};
  for (size_t i = 0, name = 1; i < count; name += strlen(sections[i++].name) + 1)
    table[FIRST_SECTION + i] = (Elf64_Shdr){(Elf64_Word)name, SHT_PROGBITS, .sh_size = 1};
}

/* Releases of libdw differ in which of the two they ask for. */
static bool point_at(Elf_Scn *section, struct text bytes) {
  Elf_Data *both[] = {elf_rawdata(section, NULL), elf_getdata(section, NULL)};
  for (size_t i = 0; i < 2; i++) {
    if (!both[i]) return false;
    both[i]->d_buf = (void *)bytes.data;
    both[i]->d_size = bytes.size;
  }
  return true;
}

Dwarf *dwarf_sections_open(const struct elf_file *origin, const struct dwarf_section *sections,
                           size_t count) {
  GElf_Ehdr header;
  if (!gelf_getehdr(origin->elf, &header)) return NULL;
  struct buffer image = {0};
  write_headers(&image, header, sections, count);
  Elf *elf = image.failed ? NULL : elf_memory(image.data, image.size);
  size_t done = 0;
  while (done < count && point_at(elf_getscn(elf, FIRST_SECTION + done), sections[done].bytes))
    done++;
  Dwarf *dwarf = done == count ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
  if (dwarf) return dwarf;
  elf_end(elf);
  buffer_free(&image);
  return NULL;
}

void dwarf_sections_close(Dwarf *dwarf) {
  if (!dwarf) return;
  Elf *elf = dwarf_getelf(dwarf);
  char *image = elf_rawfile(elf, NULL);
  dwarf_end(dwarf);
  elf_end(elf);
  free(image);
}
