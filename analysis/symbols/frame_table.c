#include "analysis/symbols/frame_table.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

enum { RETURN_ADDRESS_COLUMN = 16 };

DEFINE_ORDER(compare, struct frame_entry, RISING(start), RISING(end));

static struct frame_instructions between(const Elf_Data *section, const void *start,
                                         const void *end) {
  return (struct frame_instructions){(uint32_t)((const char *)start - (const char *)section->d_buf),
                                     (uint32_t)((const char *)end - (const char *)start)};
}

static void add_entry(struct buffer *table, const Elf_Data *section, const Dwarf_CIE *common,
                      const Dwarf_FDE *own) {
  struct cursor cursor = cursor_over(own->start, (size_t)(own->end - own->start));
  uint64_t start, size;
  cursor_read(&cursor, &start, sizeof start);
  cursor_read(&cursor, &size, sizeof size);
  bool is_signal = strcmp(common->augmentation, "S") == 0;
  bool is_dropped = !start || start + size <= start; /* by the linker */
  if (cursor.failed || is_dropped || (*common->augmentation && !is_signal) ||
      common->return_address_register != RETURN_ADDRESS_COLUMN)
    return;
  struct frame_entry entry = {
      start,
      start + size,
      between(section, common->initial_instructions, common->initial_instructions_end),
      between(section, cursor.at, own->end),
      (int32_t)common->data_alignment_factor,
      (uint16_t)common->code_alignment_factor,
      is_signal};
  buffer_add(table, &entry, sizeof entry);
}

bool frame_table_make(struct debug_info *debug, struct buffer *table) {
  struct text bytes = debug_info_frame_section(debug);
  const unsigned char *identity = (const unsigned char *)elf_getident(debug->binary->elf, NULL);
  if (!bytes.size || bytes.size > FRAME_TABLE_MAX_SIZE || !identity) return false;
  Elf_Data section = {.d_buf = (void *)bytes.data, .d_size = bytes.size};
  buffer_extend(table, sizeof(struct frame_table));
  Dwarf_CFI_Entry own, common;
  for (Dwarf_Off at = 0, next; dwarf_next_cfi(identity, &section, false, at, &next, &own) == 0;
       at = next)
    if (!dwarf_cfi_cie_p(&own) &&
        dwarf_next_cfi(identity, &section, false, own.fde.CIE_pointer, &(Dwarf_Off){0}, &common) ==
            0 &&
        dwarf_cfi_cie_p(&common))
      add_entry(table, &section, &common.cie, &own.fde);
  if (table->failed) return false;
  struct frame_table *made = (struct frame_table *)table->data;
  size_t count = made->count = (table->size - sizeof *made) / sizeof *made->entries;
  qsort(made->entries, count, sizeof *made->entries, compare);
  buffer_add(table, bytes.data, bytes.size);
  return count && !table->failed && table->size <= FRAME_TABLE_MAX_SIZE;
}
