/* Finds in the stripped library what no pointer of a frame leads to. */
#include "vm-plugin/hosts/pypy/probe.h"

#include "vm-plugin/hosts/pypy/codemap.h"

#include <dlfcn.h>

enum { OBJECTS_LEAST = 256, OBJECTS_MOST = 1 << 22, OBJECTS_TRIED = 64 };

bool pypy_is_library(struct runtime_library *library) {
  return strstr(basename(library->path), "libpypy") != NULL;
}

static bool holds_vm(struct runtime_library *library) {
  return (uintptr_t)pypy.enter_signal - library->start < library->end - library->start;
}

bool pypy_search_library(struct runtime_library *library) {
  /* A program that embeds it may have loaded it privately, or have it linked in. */
  const char *path = runtime_search(pypy_is_library, library) ? library->path : NULL;
  void *scope = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  pypy.enter_signal = scope ? dlsym(scope, "vmprof_enter_signal") : NULL;
  pypy.exit_signal = scope ? dlsym(scope, "vmprof_exit_signal") : NULL;
  dlerror();
  if (!pypy.exit_signal || !runtime_search(holds_vm, library)) return false;
  pypy.library_start = library->start;
  pypy.library_end = library->end;
  return library->thread_data != 0;
}

static uint64_t aligned(uint64_t address) { return (address + WORD - 1) / WORD * WORD; }

/* The head is a node with no start and no data, among the variables that begin as zeros. */
uint64_t pypy_search_codemap(const struct runtime_library *library, uint64_t address) {
  struct memory memory;
  memory_begin(&memory, NULL);
  FOR_SEGMENTS(library, segment, PF_R | PF_W) {
    uint64_t start = library->bias + segment->p_vaddr, end = start + segment->p_memsz;
    for (uint64_t at = aligned(start + segment->p_filesz); at + sizeof(struct codemap_node) <= end;
         at += WORD) {
      const struct codemap_node *head = (const struct codemap_node *)at;
      struct block block;
      if (!head->start && !head->data && head->next[0] && !pypy_holds(head->next[0]) &&
          codemap_read(&memory, head->next[0], &block) &&
          codemap_read(&memory, codemap_seek(&memory, at, address), &block) &&
          address - block.start < block.size)
        return at;
    }
  }
  return 0;
}

/* Its length is a power of two, and each item is a weak reference to a code object or to nothing.
 */
static bool is_code_list(struct memory *memory, uint64_t array) {
  uint64_t length = memory_u64(memory, array + offsetof(struct pypy_array, length));
  if (length < OBJECTS_LEAST || length > OBJECTS_MOST || length & (length - 1)) return false;
  size_t found = 0;
  for (uint64_t i = 0; i < length; i += length / OBJECTS_TRIED) {
    uint64_t reference = memory_u64(memory, array + sizeof(struct pypy_array) + i * WORD);
    uint64_t code = memory_u64(memory, reference + WORD);
    if (!reference || (code && !pypy_code_number(memory, code))) return false;
    found += code != 0;
  }
  return found > 0;
}

/* The array is part of the library's data until it first grows. Few words there point outside. */
uint64_t pypy_search_code_objects(const struct runtime_library *library) {
  struct memory memory;
  memory_begin(&memory, NULL);
  for (int is_inside = 0; is_inside <= 1; is_inside++) FOR_SEGMENTS(library, segment, PF_R | PF_W) {
      uint64_t start = aligned(library->bias + segment->p_vaddr);
      uint64_t end =
          library->bias + segment->p_vaddr + segment->p_memsz - sizeof(struct pypy_array);
      for (const uint64_t *at = (const uint64_t *)start; (uintptr_t)at < end; at++) {
        uint64_t value = *at;
        if (is_inside ? value - start >= end - start ||
                            ((const struct pypy_array *)value)->length < OBJECTS_LEAST
                      : value >> 47 || value < UINT32_MAX || pypy_holds(value))
          continue;
        if (value % WORD == 0 && is_code_list(&memory, value)) return (uintptr_t)at;
      }
    }
  return 0;
}

/* The functions that PYPYLOG's sections begin and end in. */
static const struct section {
  const char *name, *function;
  enum category category;
} sections[] = {
    {"gc-minor", "minor collection", CATEGORY_GC},
    {"gc-collect-step", "major collection step", CATEGORY_GC},
    {"jit-tracing", "tracing", CATEGORY_COMPILER},
    {"jit-optimize", "optimizing", CATEGORY_COMPILER},
    {"jit-backend", "generating code", CATEGORY_COMPILER},
};
enum { SECTION_COUNT = sizeof sections / sizeof *sections };

struct marking {
  uint64_t names[SECTION_COUNT], least, greatest;
  struct runtime_library *library;
};

static void mark(struct marking *marking, uint64_t address, const struct section *section) {
  struct pypy_marker marker = {.category = section->category};
  if (pypy.marker_count == MARKERS_MAX ||
      !runtime_function_bounds(address, &marker.start, &marker.end))
    return;
  if (pypy.marker_count && pypy.markers[pypy.marker_count - 1].start == marker.start) return;
  pypy.markers[pypy.marker_count++] = marker;
  struct record_symbol symbol = {
      .address = marker.start, .size = marker.end - marker.start, .category = marker.category};
  runtime_mark(marking->library, symbol, section->function);
}

/* Looks for `lea register, [rip + name]`. */
static void mark_users(struct marking *marking, const uint8_t *code, size_t size) {
  enum { LEA = 0x8d, LEA_SIZE = 6 };
  const uint8_t *end = code + size - LEA_SIZE;
  for (const uint8_t *at = code; at < end && (at = memchr(at, LEA, (size_t)(end - at))); at++) {
    int32_t displacement;
    memcpy(&displacement, at + 2, sizeof displacement);
    uint64_t target = (uintptr_t)at + LEA_SIZE + (uint64_t)(int64_t)displacement;
    if (target < marking->least || target > marking->greatest || (at[1] & 0xc7) != 5) continue;
    for (size_t i = 0; i < SECTION_COUNT; i++)
      if (target == marking->names[i]) mark(marking, (uintptr_t)at, &sections[i]);
  }
}

/* The constants follow the code. What precedes it is relocations, and far larger. */
static void find_names(const struct runtime_library *library, struct marking *marking) {
  const Elf64_Phdr *constants = NULL;
  FOR_SEGMENTS(library, segment, PF_R | PF_X) constants = segment;
  FOR_SEGMENTS(library, segment, PF_R) if (segment > constants) constants = segment;
  for (size_t i = 0; constants && i < SECTION_COUNT; i++) {
    uint64_t name =
        (uintptr_t)memmem((const void *)(library->bias + constants->p_vaddr), constants->p_filesz,
                          sections[i].name, strlen(sections[i].name) + 1);
    marking->names[i] = name;
    if (name && name < marking->least) marking->least = name;
    if (name > marking->greatest) marking->greatest = name;
  }
}

void pypy_search_markers(struct runtime_library *library) {
  struct marking marking = {.least = UINT64_MAX, .library = library};
  runtime_mark_whole(library);
  find_names(library, &marking);
  FOR_SEGMENTS(library, segment, PF_R | PF_X) {
    mark_users(&marking, (const uint8_t *)(library->bias + segment->p_vaddr), segment->p_filesz);
  }
  runtime_report(library);
}
