#include "vm-plugin/kit/patch.h"

#include "vm-plugin/machine/memory.h"

#include <sys/mman.h>

static uint64_t page_of(uint64_t address) { return address / MEMORY_PAGE * MEMORY_PAGE; }

/* As the loader has left it. */
static int protection_at(const struct runtime_library *library, uint64_t address) {
  int protection = PROT_READ;
  for (size_t i = 0; i < library->segment_count; i++) {
    const Elf64_Phdr *segment = &library->segments[i];
    uint64_t start = library->bias + segment->p_vaddr, end = start + segment->p_memsz;
    if (segment->p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end))
      return PROT_READ;
    if (segment->p_type == PT_LOAD && address >= start && address < end)
      protection |=
          (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  }
  return protection;
}

/* The page keeps its other rights meanwhile, so a refusal cannot leave it without them. */
bool patch_bytes(const struct runtime_library *library, uint64_t address, const void *bytes,
                 size_t size) {
  int protection = protection_at(library, address);
  void *page = (void *)page_of(address);
  size_t length = address + size - page_of(address);
  if (mprotect(page, length, protection | PROT_WRITE) != 0) return false;
  memcpy((void *)address, bytes, size);
  mprotect(page, length, protection);
  return true;
}

static bool patch_slots(const struct runtime_library *library, int64_t table, int64_t size,
                        const char *name, const void *ours) {
  const Elf64_Rela *slots = runtime_dynamic_table(library, table);
  const Elf64_Sym *symbols = runtime_dynamic_table(library, DT_SYMTAB);
  const char *names = runtime_dynamic_table(library, DT_STRTAB);
  if (!slots || !symbols || !names) return false;
  bool is_done = false;
  /* A large library has megabytes of relative ones, which come first. */
  size_t first = table == DT_RELA ? runtime_dynamic_value(library, DT_RELACOUNT) : 0;
  size_t count = runtime_dynamic_value(library, size) / sizeof *slots;
  for (size_t i = first; i < count; i++) {
    uint64_t type = ELF64_R_TYPE(slots[i].r_info);
    if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
        strcmp(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, name) == 0)
      is_done |= patch_bytes(library, library->bias + slots[i].r_offset, &ours, sizeof ours);
  }
  return is_done;
}

bool patch_import(const struct runtime_library *library, const char *name, const void *ours) {
  bool is_called = patch_slots(library, DT_JMPREL, DT_PLTRELSZ, name, ours);
  return patch_slots(library, DT_RELA, DT_RELASZ, name, ours) || is_called;
}
