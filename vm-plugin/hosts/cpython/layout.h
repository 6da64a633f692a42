/* Where CPython is, and how it lays out what the signal handler reads.
 *
 * A code object's fields come from the table of members of its type. From 3.13 on, those of threads
 * and frames come from the offsets that CPython publishes for debuggers, which must agree with that
 * table. Those of 3.11 and 3.12 are constants. The handler also checks the type of every object
 * that it meets, so a wrong offset cuts a stack and names nothing wrongly. */
#pragma once

#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

enum { WORD = 8, FRAME_SIZE_MOST = 128, CODE_SIZE_MOST = 256 };

/* Offsets in a type object, from the end of the header that every object has. */
enum { TYPE_NAME = 8, TYPE_BASIC_SIZE = 16, TYPE_FLAGS = 152, TYPE_MEMBERS = 224 };

struct code_range {
  uint64_t start, end;
};

static inline bool range_holds(struct code_range range, uint64_t address) {
  return address >= range.start && address < range.end;
}

/* A C function. The compiler may have moved what it seldom runs to a range of its own. */
struct routine {
  struct code_range hot, cold;
};

static inline bool routine_holds(const struct routine *routine, uint64_t address) {
  return range_holds(routine->hot, address) || range_holds(routine->cold, address);
}

/* Written under LOCK_UPKEEP while `is_known` is false. Fields that are no address are offsets. */
extern struct cpython {
  _Atomic bool is_known;
  _Atomic bool has_run; /* a sample has fallen in the interpreter's loop, known release or not */
  bool is_free_threaded, has_jit;
  bool shares_file; /* it is linked into another program, whose functions we cannot tell from its */
  uint32_t minor;   /* of the release: 11 for 3.11 */
  struct code_range library;
  struct routine loop, collector;
  uint64_t code_type, string_type;
  uint64_t finalizing; /* the runtime's `_finalizing`; a word before it is `initialized` */

  uint32_t header;      /* the size of an object's header, whose last word is its type */
  uint32_t shared_keys; /* in a class: the keys of its instances' attributes */
  struct {
    uint32_t identity;
    uint32_t top; /* the innermost frame; before 3.13, the innermost call of the loop */
  } thread;
  struct {
    uint32_t frame, previous;
  } call; /* a _PyCFrame, which lies in the loop's machine frame; before 3.13 only */
  struct {
    uint32_t code, previous, instruction, owner, locals;
    uint32_t copy; /* which thread's copy of the bytecode it runs; 0 if there are no copies */
  } frame;
  struct {
    uint32_t first_line, file, name, lines, copies, bytecode;
  } code;
} cpython;

enum layout_result { LAYOUT_NO_VM, LAYOUT_KNOWN, LAYOUT_OTHER_RELEASE, LAYOUT_OTHER_BUILD };
enum { OLDEST_MINOR = 11, NEWEST_MINOR = 15, VERSION_SIZE = 64 };

/* Looks for a CPython among the libraries, fills in `cpython` and `library`, and names the release.
 */
enum layout_result cpython_find(char version[static VERSION_SIZE], struct runtime_library *library);
