#include "analysis/symbols/extents.h"

#include <stdlib.h>

void extents_add(struct buffer *list, struct extent extent) {
  if (extent.start < extent.end) buffer_add(list, &extent, sizeof extent);
}

static int compare(const void *left, const void *right) {
  const struct extent *a = left, *b = right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
  return a->name && b->name ? strcmp(a->name, b->name) : 0;
}

void extents_normalize(struct buffer *list) {
  struct extent *extents = extents_of(list);
  size_t count = extents_count(list), kept = 1;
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
  const struct extent *extents = extents_of(list), *found = NULL;
  size_t count = extents_count(list), low = 0;
  for (size_t high = count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (extents[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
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
