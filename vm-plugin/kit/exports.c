#include "vm-plugin/kit/exports.h"

#include "vm-plugin/stack/libraries.h"

#include <link.h>

/* The start of DT_GNU_HASH. There follow `filter_words` words, the buckets, and a hash for each
 * symbol from `first_symbol` on, which is odd for the last of its bucket. */
struct gnu_table {
  uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

uint64_t exports_find_in(const struct runtime_library *library, const char *name) {
  const struct gnu_table *table = runtime_dynamic_table(library, DT_GNU_HASH);
  const Elf64_Sym *symbols = runtime_dynamic_table(library, DT_SYMTAB);
  const char *names = runtime_dynamic_table(library, DT_STRTAB);
  if (!table || !symbols || !names || !table->bucket_count) return 0;
  uint32_t hash = 5381;
  for (const char *at = name; *at; at++) hash = hash * 33 + (uint8_t)*at;
  const uint32_t *buckets = (const uint32_t *)((const uint64_t *)(table + 1) + table->filter_words);
  const uint32_t *hashes = buckets + table->bucket_count;
  for (uint32_t i = buckets[hash % table->bucket_count]; i && i >= table->first_symbol; i++) {
    uint32_t its = hashes[i - table->first_symbol];
    if (its / 2 == hash / 2 && symbols[i].st_shndx != SHN_UNDEF &&
        strcmp(names + symbols[i].st_name, name) == 0)
      return library->bias + symbols[i].st_value;
    if (its % 2) break;
  }
  return 0;
}

struct export_search {
  const char *name;
  uint64_t address;
};

static int search_library(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  struct export_search *search = context;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    struct runtime_library library;
    /* runtime_at does not know a library that is yet to be relocated. */
    if (object->dlpi_phdr[i].p_type != PT_DYNAMIC ||
        !runtime_at(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr, &library))
      continue;
    library.segments = object->dlpi_phdr;
    library.segment_count = object->dlpi_phnum;
    search->address = exports_find_in(&library, search->name);
  }
  return search->address != 0;
}

uint64_t exports_find(const char *name) {
  struct export_search search = {name, 0};
  libraries_each(search_library, &search);
  return search.address;
}
