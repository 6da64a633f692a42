#include "vm-plugin/kit/exports.h"

#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/stack/libraries.h"

#include <link.h>

/* The start of DT_GNU_HASH. There follow `filter_words` words, the buckets, and a hash for each
 * symbol from `first_symbol` on, which is odd for the last of its bucket. */
struct gnu_table {
  uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

struct export_search {
  const char *name;
  uint64_t address;
};

/* The loader relocates the dynamic section in place, except where that is read-only. */
static const void *dynamic_table(const struct dl_phdr_info *object, Elf64_Sxword tag) {
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_DYNAMIC) continue;
    const Elf64_Dyn *entry = (const Elf64_Dyn *)(object->dlpi_addr + segment->p_vaddr);
    while (entry->d_tag && entry->d_tag != tag) entry++;
    uint64_t address = entry->d_un.d_ptr;
    if (address < object->dlpi_addr) address += object->dlpi_addr;
    /* runtime_at does not know a library that is yet to be relocated. */
    if (entry->d_tag && runtime_at(address, &(struct runtime_library){0})) return (void *)address;
  }
  return NULL;
}

static int search_library(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  struct export_search *search = context;
  const struct gnu_table *table = dynamic_table(object, DT_GNU_HASH);
  const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
  const char *names = dynamic_table(object, DT_STRTAB);
  if (!table || !symbols || !names || !table->bucket_count) return false;
  uint32_t hash = 5381;
  for (const char *at = search->name; *at; at++) hash = hash * 33 + (uint8_t)*at;
  const uint32_t *buckets = (const uint32_t *)((const uint64_t *)(table + 1) + table->filter_words);
  const uint32_t *hashes = buckets + table->bucket_count;
  for (uint32_t i = buckets[hash % table->bucket_count]; i && i >= table->first_symbol; i++) {
    uint32_t its = hashes[i - table->first_symbol];
    if (its / 2 == hash / 2 && symbols[i].st_shndx != SHN_UNDEF &&
        strcmp(names + symbols[i].st_name, search->name) == 0) {
      search->address = object->dlpi_addr + symbols[i].st_value;
      return true;
    }
    if (its % 2) break;
  }
  return false;
}

uint64_t exports_find(const char *name) {
  struct export_search search = {name, 0};
  libraries_each(search_library, &search);
  return search.address;
}
