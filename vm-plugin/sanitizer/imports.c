#include "vm-plugin/sanitizer/imports.h"

#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

/* The library is linked at address 0, so this is also what is added to each of its addresses. */
extern char base[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* The loader has made the addresses among these absolute. */
static uint64_t dynamic_value(int64_t tag) {
  for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

/* Of the pages that the loader has made read-only after binding. */
static bool set_protection(int protection) {
  const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)base;
  const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(base + header->e_phoff);
  uint64_t page_mask = -(uint64_t)getpagesize();
  for (const ElfW(Phdr) *end = segment + header->e_phnum; segment < end; segment++) {
    uint64_t from = segment->p_vaddr & page_mask;
    uint64_t to = (segment->p_vaddr + segment->p_memsz) & page_mask;
    if (segment->p_type == PT_GNU_RELRO) return mprotect(base + from, to - from, protection) == 0;
  }
  return true;
}

static void rebind_table(int64_t table, int64_t size, void *(*choose)(const char *name)) {
  const ElfW(Sym) *symbols = (const ElfW(Sym) *)dynamic_value(DT_SYMTAB);
  const char *names = (const char *)dynamic_value(DT_STRTAB);
  const ElfW(Rela) *relocations = (const ElfW(Rela) *)dynamic_value(table);
  size_t count = symbols && relocations ? dynamic_value(size) / sizeof *relocations : 0;
  for (size_t i = 0; i < count; i++) {
    const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
    if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
    void *function = choose(names + symbol->st_name);
    if (function) *(void **)(base + relocations[i].r_offset) = function;
  }
}

void imports_rebind(void *(*choose)(const char *name)) {
  if (!set_protection(PROT_READ | PROT_WRITE)) return;
  rebind_table(DT_JMPREL, DT_PLTRELSZ, choose);
  rebind_table(DT_RELA, DT_RELASZ, choose);
  set_protection(PROT_READ);
}
