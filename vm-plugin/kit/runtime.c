#include "vm-plugin/kit/runtime.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/stack/unwind_table.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Finding ---- */

void *runtime_symbol(const char *name) {
  void *found = dlsym(RTLD_DEFAULT, name);
  if (!found) dlerror();
  return found;
}

bool runtime_at(uint64_t address, struct runtime_library *library) {
  struct dl_find_object object;
  if (!library_find_object(address, &object)) return false;
  *library = (struct runtime_library){.start = (uintptr_t)object.dlfo_map_start,
                                      .end = (uintptr_t)object.dlfo_map_end,
                                      .bias = object.dlfo_link_map->l_addr,
                                      .path = object.dlfo_link_map->l_name};
  const Elf64_Ehdr *header = object.dlfo_map_start;
  if (memory_is_readable(library->start, sizeof *header) &&
      memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
      memory_is_readable(library->start + header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))) {
    library->segments = (const Elf64_Phdr *)(library->start + header->e_phoff);
    library->segment_count = header->e_phnum;
  }
  return true;
}

struct runtime_query {
  bool (*matches)(struct runtime_library *library);
  struct runtime_library *library;
};

static int try_object(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  const struct runtime_query *query = context;
  const Elf64_Phdr *segment = object->dlpi_phdr, *end = segment + object->dlpi_phnum;
  while (segment < end && segment->p_type != PT_LOAD) segment++;
  if (segment == end || !runtime_at(object->dlpi_addr + segment->p_vaddr, query->library)) return 0;
  query->library->thread_data = (uintptr_t)object->dlpi_tls_data;
  return query->matches(query->library);
}

bool runtime_search(bool (*matches)(struct runtime_library *library),
                    struct runtime_library *library) {
  return libraries_each(try_object, &(struct runtime_query){matches, library});
}

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count) {
  (void)size;
  *(uint64_t *)count = object->dlpi_adds;
  return 1;
}

uint64_t runtime_load_count(void) {
  uint64_t count = 0;
  libraries_each(read_load_count, &count);
  return count;
}

/* A library is counted before it can be searched, so each count is tried twice. */
bool runtime_has_new_libraries(uint64_t counts[static 2]) {
  uint64_t count = runtime_load_count();
  if (count == counts[0]) return false;
  counts[0] = counts[1];
  counts[1] = count;
  return true;
}

uint64_t runtime_dynamic_value(const struct runtime_library *library, int64_t tag) {
  for (size_t i = 0; i < library->segment_count; i++) {
    if (library->segments[i].p_type != PT_DYNAMIC) continue;
    const Elf64_Dyn *entry = (const Elf64_Dyn *)(library->bias + library->segments[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/* The loader relocates the dynamic section in place, except where that is read-only. */
const void *runtime_dynamic_table(const struct runtime_library *library, int64_t tag) {
  uint64_t address = runtime_dynamic_value(library, tag);
  if (address && address < library->start) address += library->bias;
  return address >= library->start && address < library->end ? (const void *)address : NULL;
}

bool runtime_function_bounds(uint64_t address, uint64_t *start, uint64_t *end) {
  struct dl_find_object object;
  if (!library_find_object(address, &object)) return false;
  struct library library = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end,
                            object.dlfo_eh_frame, 0};
  return unwind_table_bounds(&library, address, start, end);
}

/* ---- The file's symbol table. The loader knows only exports, and the recorder has no libelf. */

static struct cursor part_of(struct text file, uint64_t offset, uint64_t size) {
  struct cursor cursor = cursor_over(file.data, file.size);
  cursor_take(&cursor, offset);
  struct text part = cursor_take(&cursor, size);
  return cursor_over(part.data, part.size);
}

/* All zeros if there is none. */
static Elf64_Shdr section_of(struct text file, uint64_t index) {
  Elf64_Ehdr header;
  Elf64_Shdr section;
  struct cursor cursor = cursor_over(file.data, file.size);
  cursor_read(&cursor, &header, sizeof header);
  cursor = part_of(file, header.e_shoff + index * sizeof section,
                   index < header.e_shnum ? sizeof section : 0);
  cursor_read(&cursor, &section, sizeof section);
  return section;
}

static void visit_symbols(struct text file, uint64_t bias, unsigned type, runtime_visitor *visit,
                          void *context) {
  Elf64_Shdr table = {0}, section;
  for (uint64_t i = 1; (section = section_of(file, i)).sh_type; i++)
    if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table.sh_type))
      table = section;
  section = section_of(file, table.sh_link);
  struct cursor names = part_of(file, section.sh_offset, section.sh_size);
  struct cursor symbols = part_of(file, table.sh_offset, table.sh_size);
  if (!names.left || names.at[names.left - 1]) return;
  for (Elf64_Sym symbol; cursor_read(&symbols, &symbol, sizeof symbol);)
    if (ELF64_ST_TYPE(symbol.st_info) == type && symbol.st_size && symbol.st_name < names.left)
      visit(context, names.at + symbol.st_name, bias + symbol.st_value, symbol.st_size);
}

static void each_symbol(const struct runtime_library *library, unsigned type,
                        runtime_visitor *visit, void *context) {
  int file = open(*library->path ? library->path : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  struct stat status;
  size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
  void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return;
  visit_symbols((struct text){bytes, size}, library->bias, type, visit, context);
  munmap(bytes, size);
}

void runtime_each_function(const struct runtime_library *library, runtime_visitor *visit,
                           void *context) {
  each_symbol(library, STT_FUNC, visit, context);
}

void runtime_each_variable(const struct runtime_library *library, runtime_visitor *visit,
                           void *context) {
  each_symbol(library, STT_OBJECT, visit, context);
}

/* ---- Marking ---- */

void runtime_mark(struct runtime_library *library, struct record_symbol symbol, const char *name) {
  symbol.header = (struct record){.kind = RECORD_SYMBOL, .time = clock_now()};
  size_t begin = record_begin(&library->marks, &symbol, sizeof symbol);
  record_add_text(&library->marks, text_of(name));
  record_end(&library->marks, begin);
}

static void mark_whole_as(struct runtime_library *library, enum category category) {
  struct record_symbol whole = {
      .address = library->start, .size = library->end - library->start, .category = category};
  runtime_mark(library, whole, "");
}

void runtime_mark_whole(struct runtime_library *library) {
  mark_whole_as(library, CATEGORY_RUNTIME);
}

void runtime_report(struct runtime_library *library) {
  report_retained(hash_word(RECORD_SYMBOL, library->start), RETAIN_ALWAYS, &library->marks);
  buffer_free(&library->marks);
}

void runtime_report_whole(struct runtime_library *library, enum category category) {
  mark_whole_as(library, category);
  runtime_report(library);
}

void runtime_name_vm(const char *name, const void *inside) {
  report_property("vm", name);
  struct runtime_library library;
  if (!runtime_at((uintptr_t)inside, &library)) return;
  runtime_mark_whole(&library);
  runtime_report(&library);
}
