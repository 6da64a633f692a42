#include "vm-plugin/hosts/pypy/probe.h"

#include "vm-plugin/hosts/pypy/anatomy.h"
#include "vm-plugin/hosts/pypy/lines.h"
#include "vm-plugin/hosts/pypy/resume.h"

#include <pthread.h>

enum { CONTEXT_BYTES = 256, FRAME_BYTES = 128, CODE_BYTES = 320, TEXT_MOST = 1024 };

struct pypy_layout pypy;
static struct runtime_library library;

/* Of the library's thread-local variables. */
static size_t thread_size(void) {
  for (size_t i = 0; i < library.segment_count; i++)
    if (library.segments[i].p_type == PT_TLS) return library.segments[i].p_memsz;
  return 0;
}

#define FOR_OFFSETS(offset, size) for ((offset) = WORD; (offset) < (size); (offset) += WORD)

/* The first offset at which an object holds `value`, or 0. */
static uint32_t offset_of_word(struct memory *memory, uint64_t object, size_t size,
                               uint64_t value) {
  uint32_t offset;
  FOR_OFFSETS(offset, size) if (memory_u64(memory, object + offset) == value) return offset;
  return 0;
}

static uint32_t offset_of_text(struct memory *memory, uint64_t code, struct text text) {
  uint32_t offset;
  FOR_OFFSETS(offset, CODE_BYTES) {
    uint64_t address = memory_u64(memory, code + offset);
    struct pypy_string string;
    char bytes[TEXT_MOST];
    memory_read(memory, address, &string, sizeof string);
    if (!text.size || string.length != text.size || text.size > sizeof bytes ||
        !memory_read(memory, address + sizeof string, bytes, text.size) ||
        memcmp(bytes, text.data, text.size) != 0)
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

/* Returns the known frame's code object, or 0. */
static uint64_t find_frames(struct memory *memory, uint64_t thread,
                            const struct pypy_entry entries[2], const struct known_frame *known) {
  FOR_OFFSETS(pypy.thread_context, thread_size()) {
    uint64_t context = memory_u64(memory, thread + pypy.thread_context);
    if (pypy.thread_context < sizeof(struct pypy_thread) || context == pthread_self()) continue;
    FOR_OFFSETS(pypy.context_frame, CONTEXT_BYTES) {
      uint64_t frame = memory_u64(memory, context + pypy.context_frame);
      if (memory_allows(memory, frame, WORD) && try_frame(memory, frame, entries, known))
        return memory_u64(memory, memory_u64(memory, frame + pypy.frame_back) + pypy.frame_code);
    }
  }
  return 0;
}

static bool find_code_fields(struct memory *memory, uint64_t code,
                             const struct known_frame *known) {
  pypy.code_first_line = offset_of_word(memory, code, CODE_BYTES, known->first_line);
  pypy.code_lines = offset_of_text(memory, code, known->lines);
  pypy.code_bytecode = offset_of_text(memory, code, known->bytecode);
  pypy.code_file = offset_of_text(memory, code, known->file);
  pypy.code_name = offset_of_text(memory, code, known->name);
  if (pypy_line_at(memory, code, known->position) != known->line) pypy.code_lines = 0;
  return pypy.code_first_line && pypy.code_bytecode && pypy.code_file && pypy.code_name;
}

const char *pypy_probe_frames(const struct known_frame *known) {
  if (pypy.is_known) return NULL;
  struct memory memory;
  memory_begin(&memory, NULL);
  if (!pypy_search_library(&library)) return "its support for _vmprof";
  uint64_t thread = library.thread_data;
  pypy.thread_offset = thread - (uintptr_t)__builtin_thread_pointer();
  pypy.thread_identity = offset_of_word(&memory, thread, thread_size(), pthread_self());
  if (!pypy.thread_identity || !find_thread_list(&memory, thread)) return "its threads";
  struct pypy_entry entries[2];
  if (!find_entries(&memory, thread, entries)) return "its list of running functions";
  uint64_t code = find_frames(&memory, thread, entries, known);
  if (!code) return "its frames";
  if (!find_code_fields(&memory, code, known)) return "the fields of its code objects";
  pypy.code_objects = pypy_search_code_objects(&library);
  pypy_search_markers(&library);
  pypy.is_known = true;
  return NULL;
}

void pypy_probe_codemap(uint64_t address) {
  if (!pypy.is_known || pypy.codemap || !codemap_enter_waiting()) return;
  pypy.codemap = pypy_search_codemap(&library, address);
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
