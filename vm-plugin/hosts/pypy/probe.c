#include "vm-plugin/hosts/pypy/anatomy.h"
#include "vm-plugin/hosts/pypy/routines.h"
#include "vm-plugin/hosts/pypy/stack.h"

#include <dlfcn.h>
#include <pthread.h>

/* ---- Searching the stripped library for what no frame points to ---- */

struct pypy_layout pypy;
static struct runtime_library library;

enum { OBJECTS_LEAST = 256, OBJECTS_TRIED = 64 };

bool pypy_is_library(struct runtime_library *candidate) {
  return strstr(basename(candidate->path), "libpypy") != NULL;
}

/* How .eh_frame_hdr begins, with the encodings that linkers use. The table follows. */
struct table_header {
  uint8_t encodings[4];
  int32_t frames;
  uint32_t count;
};

void routines_find(uint64_t inside) {
  static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
  struct runtime_library *holder = &pypy_routines.library;
  if (pypy_routines.count || !runtime_at(inside, holder)) return;
  for (size_t i = 0; i < holder->segment_count; i++) {
    if (holder->segments[i].p_type != PT_GNU_EH_FRAME) continue;
    pypy_routines.base = holder->bias + holder->segments[i].p_vaddr;
    const struct table_header *header = (const struct table_header *)pypy_routines.base;
    if (memcmp(header->encodings, usual, sizeof usual) != 0 || header->count > ROUTINES_MOST)
      return;
    pypy_routines.entries = (const struct routine_entry *)(header + 1);
    pypy_routines.count = header->count;
  }
}

static bool holds_vm(struct runtime_library *candidate) {
  return (uintptr_t)pypy.enter_signal - candidate->start < candidate->end - candidate->start;
}

static bool search_library(void) {
  /* A program that embeds it may have loaded it privately, or have it linked in. */
  const char *path = runtime_search(pypy_is_library, &library) ? library.path : NULL;
  void *scope = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  pypy.enter_signal = scope ? dlsym(scope, "vmprof_enter_signal") : NULL;
  pypy.exit_signal = scope ? dlsym(scope, "vmprof_exit_signal") : NULL;
  dlerror();
  if (!pypy.exit_signal || !runtime_search(holds_vm, &library)) return false;
  pypy.library_start = library.start;
  pypy.library_end = library.end;
  routines_find(library.start);
  return library.thread_data != 0;
}

static uint64_t aligned(uint64_t address) { return (address + WORD - 1) / WORD * WORD; }

/* The head is a node with no start and no data, among the variables that begin as zeros. */
static uint64_t search_codemap(uint64_t address) {
  struct memory memory;
  memory_begin(&memory, NULL);
  FOR_SEGMENTS(&library, segment, PF_R | PF_W) {
    uint64_t start = library.bias + segment->p_vaddr, end = start + segment->p_memsz;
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
  if (length < OBJECTS_LEAST || length > CODE_OBJECTS_MOST || length & (length - 1)) return false;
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
static uint64_t search_code_objects(void) {
  struct memory memory;
  memory_begin(&memory, NULL);
  for (int is_inside = 0; is_inside <= 1; is_inside++)
    FOR_SEGMENTS(&library, segment, PF_R | PF_W) {
      uint64_t start = aligned(library.bias + segment->p_vaddr);
      uint64_t end = library.bias + segment->p_vaddr + segment->p_memsz - sizeof(struct pypy_array);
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
};

static void mark(uint64_t address, const struct section *section) {
  struct pypy_marker marker = {.category = section->category};
  if (pypy.marker_count == MARKERS_MAX ||
      !runtime_function_bounds(address, &marker.start, &marker.end))
    return;
  if (pypy.marker_count && pypy.markers[pypy.marker_count - 1].start == marker.start) return;
  pypy.markers[pypy.marker_count++] = marker;
  struct record_symbol symbol = {
      .address = marker.start, .size = marker.end - marker.start, .category = marker.category};
  runtime_mark(&library, symbol, section->function);
}

static void mark_users(struct marking *marking, const uint8_t *code, size_t size) {
  const uint8_t *end = code + size - LEA_SIZE;
  for (const uint8_t *at = code; at < end && (at = memchr(at, LEA, (size_t)(end - at))); at++) {
    uint64_t target = pypy_address_loaded_by(at);
    if (target < marking->least || target > marking->greatest) continue;
    for (size_t i = 0; i < SECTION_COUNT; i++)
      if (target == marking->names[i]) mark((uintptr_t)at, &sections[i]);
  }
}

/* The constants follow the code. What precedes it is relocations, and far larger. */
static void find_names(struct marking *marking) {
  const Elf64_Phdr *constants = NULL;
  FOR_SEGMENTS(&library, segment, PF_R | PF_X) constants = segment;
  FOR_SEGMENTS(&library, segment, PF_R) if (segment > constants) constants = segment;
  for (size_t i = 0; constants && i < SECTION_COUNT; i++) {
    uint64_t name =
        (uintptr_t)memmem((const void *)(library.bias + constants->p_vaddr), constants->p_filesz,
                          sections[i].name, strlen(sections[i].name) + 1);
    marking->names[i] = name;
    if (name && name < marking->least) marking->least = name;
    if (name > marking->greatest) marking->greatest = name;
  }
}

static void search_markers(void) {
  struct marking marking = {.least = UINT64_MAX};
  runtime_mark_whole(&library);
  find_names(&marking);
  FOR_SEGMENTS(&library, segment, PF_R | PF_X) {
    mark_users(&marking, (const uint8_t *)(library.bias + segment->p_vaddr), segment->p_filesz);
  }
  runtime_report(&library);
}

/* ---- Following the caller's own frames ---- */

enum { CONTEXT_BYTES = 256, FRAME_BYTES = 128, CODE_BYTES = 320, TEXT_MOST = 1024 };

/* Of the library's thread-local variables. */
static size_t thread_size(void) {
  for (size_t i = 0; i < library.segment_count; i++)
    if (library.segments[i].p_type == PT_TLS) return library.segments[i].p_memsz;
  return 0;
}

/* The first offset at which an object holds `value`, or 0. */
static uint32_t offset_of_word(struct memory *memory, uint64_t object, size_t size,
                               uint64_t value) {
  uint32_t offset;
  FOR_OFFSETS(offset, size) if (memory_u64(memory, object + offset) == value) return offset;
  return 0;
}

static bool have_type_at(struct memory *memory, const uint64_t codes[WITNESSES], uint32_t offset,
                         uint32_t type) {
  for (size_t i = 0; i < WITNESSES && codes[i]; i++)
    if (memory_u32(memory, memory_u64(memory, codes[i] + offset)) != type) return false;
  return true;
}

uint32_t pypy_offset_of_text(struct memory *memory, const uint64_t codes[WITNESSES],
                             struct text text) {
  uint32_t offset;
  FOR_OFFSETS(offset, CODE_BYTES) {
    uint64_t address = memory_u64(memory, codes[0] + offset);
    struct pypy_string string;
    char bytes[TEXT_MOST];
    memory_read(memory, address, &string, sizeof string);
    if (!text.size || string.length != text.size || text.size > sizeof bytes ||
        !memory_read(memory, address + sizeof string, bytes, text.size) ||
        memcmp(bytes, text.data, text.size) != 0 ||
        !have_type_at(memory, codes, offset, string.type))
      continue;
    pypy.string_type = string.type;
    return offset;
  }
  return 0;
}

static bool find_thread_list(struct memory *memory, uint64_t thread) {
  for (size_t i = 0; i < THREADS_MAX && memory_u32(memory, thread) == THREAD_READY; i++)
    thread = memory_u64(memory, thread + offsetof(struct pypy_thread, next));
  pypy.threads = thread;
  return pypy_holds(thread) && (int32_t)memory_u32(memory, thread) == THREAD_LIST_HEAD;
}

/* Gives the two innermost entries, which are interpreted. */
static bool find_entries(struct memory *memory, uint64_t thread, struct pypy_entry entries[2]) {
  FOR_OFFSETS(pypy.thread_entries, thread_size()) {
    memory_read(memory, memory_u64(memory, thread + pypy.thread_entries), entries, sizeof *entries);
    memory_read(memory, entries[0].next, &entries[1], sizeof *entries);
    if (entries[0].kind == ENTRY_INTERPRETED && entries[1].kind == ENTRY_INTERPRETED) return true;
  }
  return false;
}

/* Whether that is the innermost frame: it has the first entry's code, and its caller the second's.
 */
static bool try_frame(struct memory *memory, uint64_t frame, const struct pypy_entry entries[2],
                      const struct known_frame *known) {
  FOR_OFFSETS(pypy.frame_code, FRAME_BYTES) {
    uint64_t code = memory_u64(memory, frame + pypy.frame_code);
    if (!memory_allows(memory, code, WORD)) continue;
    pypy.code_number = offset_of_word(memory, code, CODE_BYTES, entries[0].value);
    if (!pypy.code_number) continue;
    pypy.code_type = memory_u32(memory, code);
    FOR_OFFSETS(pypy.frame_back, FRAME_BYTES) {
      uint64_t caller = memory_u64(memory, frame + pypy.frame_back);
      pypy.frame_position = offset_of_word(memory, caller, FRAME_BYTES, known->position);
      if (pypy.frame_position && memory_u32(memory, caller) == memory_u32(memory, frame) &&
          pypy_code_number(memory, memory_u64(memory, caller + pypy.frame_code)) ==
              entries[1].value)
        return true;
    }
  }
  return false;
}

/* Returns the known frame, or 0. */
static uint64_t find_frames(struct memory *memory, uint64_t thread,
                            const struct pypy_entry entries[2], const struct known_frame *known) {
  FOR_OFFSETS(pypy.thread_context, thread_size()) {
    uint64_t context = memory_u64(memory, thread + pypy.thread_context);
    if (pypy.thread_context < sizeof(struct pypy_thread) || context == pthread_self()) continue;
    FOR_OFFSETS(pypy.context_frame, CONTEXT_BYTES) {
      uint64_t frame = memory_u64(memory, context + pypy.context_frame);
      if (memory_allows(memory, frame, WORD) && try_frame(memory, frame, entries, known))
        return memory_u64(memory, frame + pypy.frame_back);
    }
  }
  return 0;
}

static bool find_code_fields(struct memory *memory, uint64_t frame,
                             const struct known_frame *known) {
  uint64_t codes[WITNESSES] = {0};
  for (size_t i = 0; i < WITNESSES; i++, frame = memory_u64(memory, frame + pypy.frame_back)) {
    uint64_t found = memory_u64(memory, frame + pypy.frame_code);
    if (!pypy_code_number(memory, found)) break;
    codes[i] = found;
  }
  uint64_t code = codes[0];
  pypy.code_first_line = offset_of_word(memory, code, CODE_BYTES, known->first_line);
  pypy.code_lines = pypy_offset_of_text(memory, codes, known->lines);
  pypy.code_bytecode = pypy_offset_of_text(memory, codes, known->bytecode);
  pypy.code_file = pypy_offset_of_text(memory, codes, known->file);
  pypy.code_name = pypy_offset_of_text(memory, codes, known->name);
  pypy.line_format = 0;
  while (pypy.code_lines && pypy_line_at(memory, code, known->position) != known->line)
    if (++pypy.line_format == LINE_FORMAT_COUNT) pypy.code_lines = 0;
  return pypy.code_first_line && pypy.code_bytecode && pypy.code_file && pypy.code_name;
}

const char *pypy_probe_frames(const struct known_frame *known) {
  if (pypy.is_known) return NULL;
  struct memory memory;
  memory_begin(&memory, NULL);
  if (!search_library()) return "its support for _vmprof";
  uint64_t thread = library.thread_data;
  pypy.thread_offset = thread - (uintptr_t)__builtin_thread_pointer();
  pypy.thread_identity = offset_of_word(&memory, thread, thread_size(), pthread_self());
  if (!pypy.thread_identity || !find_thread_list(&memory, thread)) return "its threads";
  struct pypy_entry entries[2];
  if (!find_entries(&memory, thread, entries)) return "its list of running functions";
  uint64_t frame = find_frames(&memory, thread, entries, known);
  if (!frame) return "its frames";
  if (!find_code_fields(&memory, frame, known)) return "the fields of its code objects";
  pypy.code_objects = search_code_objects();
  search_markers();
  pypy.is_known = true;
  return NULL;
}

void pypy_probe_codemap(uint64_t address) {
  if (!pypy.is_known || pypy.codemap || !codemap_enter_waiting()) return;
  pypy.codemap = search_codemap(address);
  codemap_leave();
}

/* The two innermost frames, while they are interpreted. */
static void read_frames(struct memory *memory, uint64_t thread, struct resume_frame frames[2]) {
  uint64_t frame = memory_u64(memory, thread + pypy.thread_context);
  frame = memory_u64(memory, frame + pypy.context_frame);
  for (int i = 1; i >= 0; i--, frame = memory_u64(memory, frame + pypy.frame_back)) {
    frames[i].number = pypy_code_number(memory, memory_u64(memory, frame + pypy.frame_code));
    frames[i].position = memory_u32(memory, frame + pypy.frame_position);
  }
}

static void probe_guards(struct memory *memory, uint64_t address,
                         const struct resume_frame frames[2]) {
  struct block block;
  if (!codemap_look_up(address, &block)) return;
  struct anatomy anatomy;
  anatomy_read(&anatomy, &block);
  for (size_t i = 0; i < anatomy.guard_count && !pypy.numbering_type; i++)
    if (block.start + anatomy.guards[i].end > address)
      pypy_resume_probe(memory, block.start + anatomy.guards[i].slot, frames);
  anatomy_free(&anatomy);
}

bool pypy_probe_compiled(void) {
  static struct resume_frame frames[2];
  if (!pypy.is_known) return true;
  struct memory memory;
  memory_begin(&memory, NULL);
  uint64_t thread = library.thread_data;
  uint64_t address = memory_u64(&memory, thread + pypy.thread_entries);
  if (!frames[0].number || !frames[1].number) read_frames(&memory, thread, frames);
  struct pypy_entry entry;
  memory_read(&memory, address, &entry, sizeof entry);
  if (entry.kind != ENTRY_COMPILED ||
      entry.value + offsetof(struct pypy_compiled_frame, entry) != address)
    return false;
  uint64_t return_address = memory_u64(&memory, entry.value - WORD);
  pypy_probe_codemap(return_address);
  probe_guards(&memory, return_address, frames);
  return true;
}
