/* Where PyPy keeps what we read. Its library is stripped, and the translator orders fields anew in
 * each build, so probe.c finds every offset by looking for values that it knows. The structs here
 * are written by hand in PyPy's C or assembler; the probe checks them on the way. */
#pragma once

#include "vm-plugin/hosts/pypy/bytecode.h"
#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/runtime.h"

enum { WORD = 8, MARKERS_MAX = 512, CODE_OBJECTS_MOST = 1 << 22 };

/* The start of a thread's RPython variables. All threads' are in a circular list. */
struct pypy_thread {
  int32_t state, unused;
  uint64_t stack_end, previous, next;
};
enum { THREAD_READY = 42, THREAD_LIST_HEAD = -1, THREADS_MAX = 4096 };

/* A thread keeps a list of these for _vmprof, innermost first, whether or not that is running. */
struct pypy_entry {
  uint64_t next;
  uint64_t value; /* the number of a code object, or the stack pointer of a compiled frame */
  uint64_t kind;
};
enum { ENTRY_INTERPRETED = 1, ENTRY_COMPILED = 3 };

/* Every compiled frame has this shape on the machine stack. */
struct pypy_compiled_frame {
  uint64_t scratch[12];
  uint64_t rbp, rbx, r12, r13, r14, r15;
  uint64_t unused;
  struct pypy_entry entry;
  uint64_t thread, return_address;
};

/* Objects on PyPy's heap. Both of these are followed by their items. */
struct pypy_array {
  uint32_t type, flags;
  uint64_t length;
};
struct pypy_string {
  uint32_t type, flags;
  uint64_t hash, length;
};

/* In what stands for a frame that compiled code has entered: the frame, once it has been made. */
enum { REFERENCE_TARGET = 16 };

/* A function of the VM in which all time, that of its callees too, has one category. */
struct pypy_marker {
  uint64_t start, end;
  uint32_t category;
};

struct pypy_layout {
  _Atomic bool is_starting; /* it has yet to run our sitecustomize; the next two are set */
  uint64_t library_start, library_end;
  _Atomic bool is_hooked_from_start; /* so exact_lines would give no code better lines */

  _Atomic bool is_known; /* the probe stores it after the next four groups; readers load it first */
  long (*enter_signal)(void), (*exit_signal)(void);

  uint64_t threads;       /* the head of their list */
  uint64_t thread_offset; /* from the thread pointer to the probing thread's variables */
  uint32_t thread_identity, thread_entries, thread_context;

  uint32_t context_frame, frame_code, frame_back, frame_position;

  uint32_t code_type, string_type;
  uint32_t code_number, code_name, code_file, code_first_line, code_bytecode;
  uint32_t code_lines; /* 0 if the line table has a format that we do not know */
  enum line_format line_format;
  struct instruction_set instructions;

  /* Each of these is 0 until it is found. */
  _Atomic uint64_t codemap;
  uint64_t code_objects; /* holds an array of weak references to all of them */
  uint32_t numbering_type, guard_numbering, guard_constants, guard_virtuals;
  uint32_t constant_value, virtual_fields, field_of_position, field_of_code;
  uint32_t outermost_position, outermost_code;

  struct pypy_marker markers[MARKERS_MAX]; /* by ascending address */
  size_t marker_count;
};

extern struct pypy_layout pypy;

/* For the probe: tries each offset of a word in an object of that size, after its header. */
#define FOR_OFFSETS(offset, size) for ((offset) = WORD; (offset) < (size); (offset) += WORD)

static inline bool pypy_holds(uint64_t address) {
  return address >= pypy.library_start && address < pypy.library_end;
}

/* The object that the word at `field` points to. While a collection is moving young objects, the
 * old copy of one has a mark in place of its header, and then its new address. */
static inline uint64_t pypy_object(struct memory *memory, uint64_t field) {
  enum { MOVED = -42 };
  uint64_t object = memory_u64(memory, field);
  return (int64_t)memory_u64(memory, object) == MOVED ? memory_u64(memory, object + WORD) : object;
}

/* The address, if the bytes are `lea register, [rip + distance]` without its prefix; else 0. */
enum { LEA = 0x8d, LEA_SIZE = 6 };
static inline uint64_t pypy_address_loaded_by(const uint8_t *bytes) {
  int32_t distance;
  if (bytes[0] != LEA || (bytes[1] & 0xc7) != 5) return 0;
  memcpy(&distance, bytes + 2, sizeof distance);
  return (uintptr_t)bytes + LEA_SIZE + (uint64_t)(int64_t)distance;
}

/* The number that entries and the codemap know a code object by; 0 if that is no code object. */
static inline uint64_t pypy_code_number(struct memory *memory, uint64_t code) {
  if (memory_u32(memory, code) != pypy.code_type) return 0;
  return memory_u64(memory, code + pypy.code_number);
}

/* ---- The probe ----
 *
 * It fills in `pypy`. hooks.py calls these from Python code whose properties it passes, so the
 * frames to look for are on the caller's own stack. Under LOCK_UPKEEP. */

/* Of the function that called the one that calls us. */
struct known_frame {
  struct text name, file, bytecode, lines;
  uint32_t first_line, line, position;
};

/* Threads, frames and code objects. Returns what could not be found, or NULL. Another thread may
 * move them meanwhile, so it is worth trying again. */
const char *pypy_probe_frames(const struct known_frame *known);

/* The field in which the first code object has that text, and each of the others a string; or 0.
 * The list may end early with a 0. One object cannot tell: its padding keeps what the memory held
 * before, which may be a pointer to the same text. */
enum { WITNESSES = 4 };
uint32_t pypy_offset_of_text(struct memory *memory, const uint64_t codes[WITNESSES],
                             struct text text);

/* To be called again and again from a function that is inlined into a loop. Returns true once that
 * is compiled, having found the codemap and the guards' data if it could. */
bool pypy_probe_compiled(void);

/* Finds the codemap, if that is still to do, from an address in any block. */
void pypy_probe_codemap(uint64_t address);

/* Whether the library is PyPy's, by its name; for runtime_search. */
bool pypy_is_library(struct runtime_library *library);
