/* The ranges that .eh_frame describes: they bound the functions of a stripped file. libdw splits
 * the section into entries, but leaves an entry's two addresses encoded. */
#include "analysis/symbols/extents.h"
#include "protocol/base/map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { FORMAT_BITS = 0x0f, BASE_BITS = 0x70, ENCODING_KNOWN = 0x100 };

static uint8_t read_byte(struct cursor *cursor) {
  uint8_t byte;
  cursor_read(cursor, &byte, 1);
  return byte;
}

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
    if (*letter == 'R') return read_byte(&data);
    if (*letter == 'L') read_byte(&data);
    if (*letter == 'P') read_encoded(&data, read_byte(&data));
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
