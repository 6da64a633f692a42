#include "vm-plugin/hosts/cpython/layout.h"

#include "vm-plugin/hosts/cpython/objects.h"
#include "vm-plugin/hosts/cpython/routines.h"
#include "vm-plugin/kit/exports.h"

#include <stdlib.h>

enum { PLAIN_HEADER = 16, FREE_THREADED_HEADER = 32, MEMBERS_MOST = 64, FIRST_WITH_OFFSETS = 13 };

#define OFFSETS_COOKIE UINT64_C(0x7970677562656478) /* "xdebugpy" */

/* ---- What each release has where ---- */

/* For 3.11 and 3.12 these are the offsets. For later ones they say which word of _Py_DebugOffsets
 * has the offset. `shared_keys` is always an offset, from the end of the header. */
static const struct release {
  uint16_t shared_keys, finalizing, identity, top;
  uint16_t code, previous, instruction, locals, owner, copy;
  uint16_t file, bytecode, copies;
} releases[NEWEST_MINOR - OLDEST_MINOR + 1] = {
    {856, 24, 152, 56, 32, 48, 56, 72, 69, 0, 0, 0, 0},
    {864, 24, 136, 56, 0, 8, 56, 72, 70, 0, 0, 0, 0},
    {864, 4, 24, 23, 30, 29, 31, 32, 33, 0, 35, 43, 0},
    {864, 4, 27, 26, 33, 32, 34, 35, 36, 38, 40, 48, 49},
    {872, 4, 30, 26, 41, 40, 42, 43, 44, 46, 48, 56, 57},
};

/* A PyMemberDef. */
struct member {
  uint64_t name, type, offset, flags, documentation;
};

static uint32_t code_member(struct memory *memory, const char *name) {
  uint64_t members = memory_u64(memory, cpython.code_type + cpython.header + TYPE_MEMBERS);
  for (size_t i = 0; i < MEMBERS_MOST; i++) {
    struct member member;
    memory_read(memory, members + i * sizeof member, &member, sizeof member);
    if (!member.name) break;
    if (cpython_c_string_is(memory, member.name, name)) return (uint32_t)member.offset;
  }
  return 0;
}

static bool find_code_layout(struct memory *memory) {
  uint64_t type_type = exports_find("PyType_Type");
  cpython.code_type = exports_find("PyCode_Type");
  cpython.string_type = exports_find("PyUnicode_Type");
  cpython.header = PLAIN_HEADER;
  if (cpython.minor >= FIRST_WITH_OFFSETS && object_type(memory, cpython.code_type) != type_type)
    cpython.header = FREE_THREADED_HEADER;
  cpython.is_free_threaded = cpython.header == FREE_THREADED_HEADER;
  if (!type_type || object_type(memory, cpython.code_type) != type_type) return false;
  uint32_t size = memory_u32(memory, cpython.code_type + cpython.header + TYPE_BASIC_SIZE);
  cpython.code = (__typeof__(cpython.code)){.first_line = code_member(memory, "co_firstlineno"),
                                            .file = code_member(memory, "co_filename"),
                                            .name = code_member(memory, "co_qualname"),
                                            .lines = code_member(memory, "co_linetable"),
                                            .bytecode = size};
  return cpython.header < cpython.code.first_line && cpython.code.first_line < cpython.code.file &&
         cpython.code.file < cpython.code.name && cpython.code.name < cpython.code.lines &&
         cpython.code.lines + WORD <= size && size <= CODE_SIZE_MOST;
}

/* `published` is the address of _Py_DebugOffsets, or 0 if the release has none. */
static uint32_t offset_of(struct memory *memory, uint64_t published, uint16_t entry) {
  return published && entry ? memory_u32(memory, published + (uint64_t)entry * WORD) : entry;
}

static bool find_frame_layout(struct memory *memory, const struct release *release) {
  uint64_t runtime = exports_find("_PyRuntime");
  uint64_t published = cpython.minor >= FIRST_WITH_OFFSETS ? runtime : 0;
  if (cpython.minor >= FIRST_WITH_OFFSETS &&
      (memory_u64(memory, published) != OFFSETS_COOKIE ||
       offset_of(memory, published, release->file) != cpython.code.file ||
       offset_of(memory, published, release->bytecode) != cpython.code.bytecode))
    return false;
  cpython.finalizing = runtime + offset_of(memory, published, release->finalizing);
  cpython.shared_keys = cpython.header + release->shared_keys;
  cpython.thread.identity = offset_of(memory, published, release->identity);
  cpython.thread.top = offset_of(memory, published, release->top);
  cpython.call.frame = cpython.minor == OLDEST_MINOR ? WORD : 0;
  cpython.call.previous = cpython.call.frame + WORD;
  cpython.frame.code = offset_of(memory, published, release->code);
  cpython.frame.previous = offset_of(memory, published, release->previous);
  cpython.frame.instruction = offset_of(memory, published, release->instruction);
  cpython.frame.locals = offset_of(memory, published, release->locals);
  cpython.frame.owner = offset_of(memory, published, release->owner);
  cpython.frame.copy = offset_of(memory, published, release->copy);
  cpython.code.copies = offset_of(memory, published, release->copies);
  uint32_t size = cpython.frame.locals;
  return size <= FRAME_SIZE_MOST && cpython.frame.code < size && cpython.frame.previous < size &&
         cpython.frame.instruction < size && cpython.frame.owner < size &&
         cpython.frame.copy < size && cpython.code.copies < cpython.code.bytecode;
}

/* ---- Finding the VM ---- */

/* Builds that have the JIT leave it off unless this asks for it. */
static bool is_jit_asked_for(void) {
  const char *value = getenv("PYTHON_JIT");
  return cpython.minor >= FIRST_WITH_OFFSETS && value && *value && *value != '0';
}

enum layout_result cpython_find(char version[static VERSION_SIZE],
                                struct runtime_library *library) {
  uint64_t loop = exports_find("_PyEval_EvalFrameDefault") ?: exports_find("PyEval_EvalFrameEx");
  if (!loop || !runtime_at(loop, library)) return LAYOUT_NO_VM;
  cpython.is_known = false;
  cpython.library = (struct code_range){library->start, library->end};
  cpython.loop = cpython_routine_at(library, loop);

  struct memory memory;
  memory_begin(&memory, NULL);
  uint32_t number = memory_u32(&memory, exports_find("Py_Version")), major = number >> 24;
  cpython.minor = number >> 16 & UINT8_MAX;
  bool is_supported = major == 3 && cpython.minor >= OLDEST_MINOR && cpython.minor <= NEWEST_MINOR;
  bool is_known = is_supported && find_code_layout(&memory) &&
                  find_frame_layout(&memory, &releases[cpython.minor - OLDEST_MINOR]);
  if (number)
    (void)snprintf(version, VERSION_SIZE, "CPython %u.%u.%u%s", major, cpython.minor,
                   number >> 8 & UINT8_MAX, cpython.is_free_threaded ? ", free-threaded" : "");
  else
    (void)snprintf(version, VERSION_SIZE, "CPython before 3.%d", OLDEST_MINOR);
  if (!is_known) return is_supported ? LAYOUT_OTHER_BUILD : LAYOUT_OTHER_RELEASE;
  cpython.collector = cpython_collector(library, exports_find("PyGC_Collect"));
  cpython.shares_file =
      !strcasestr(basename(*library->path ? library->path : process_program), "python");
  cpython.has_jit = is_jit_asked_for();
  cpython.is_known = true;
  return LAYOUT_KNOWN;
}
