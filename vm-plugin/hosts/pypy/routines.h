/* Names for the functions of PyPy's own library, which is stripped. We call them routines.
 *
 * Wherever an RPython exception can pass through a routine, it notes a constant that holds its name
 * and its package's, for the traceback of a fatal error. The instructions that load those constants
 * name three routines in five, and nearly all that do much. Routines lie in the order of their
 * packages, so the others are known by their neighbours. A routine is read when first sampled. */
#pragma once

#include "vm-plugin/hosts/pypy/layout.h"

/* The constant. `file` is the C file that the package was translated into, as "pypy_goal_1.c". */
struct routine_label {
  const char *file, *name;
};

enum { ROUTINES_MOST = 1 << 17, NO_ROUTINE = ROUTINES_MOST, ROUTINE_LABELS = 4 };

/* The sorted table in .eh_frame_hdr. `count` is stored last, and is 0 until that is found. */
struct routine_table {
  struct runtime_library library;
  uint64_t base;
  const struct routine_entry { int32_t start, description; /* from `base` */ } * entries;
  _Atomic size_t count;
};
extern struct routine_table pypy_routines;

/* ---- Safe in the signal handler ---- */

/* The index of the routine that holds an address, or NO_ROUTINE. */
size_t routine_at(uint64_t address);

static inline uint64_t routine_start(size_t routine) {
  return pypy_routines.base + (uint64_t)(int64_t)pypy_routines.entries[routine].start;
}

/* Returns how many different labels it has: more than one if the C compiler has inlined others.
 * The first is the one that is loaded most often. */
size_t routine_labels(size_t routine, const struct routine_label *labels[ROUTINE_LABELS]);

/* "pypy_goal" for "pypy_goal_1.c". */
struct text routine_package(const struct routine_label *label);

/* Makes sure that the streams have its name. */
void routine_announce(size_t routine, uint64_t now);

/* The id of the built-in that Python programs know a routine as, such as str.translate, which the
 * streams have then been told of. 0 for an operator, and for the interpreter's own work;
 * RUNS_BYTECODE for the interpreter's loop. */
enum { RUNS_BYTECODE = 2 };
uint64_t builtin_of_routine(size_t routine, uint64_t now);

/* The same for a function of that name. */
uint64_t builtin_named(const char *name, uint64_t now);

#define BUILTIN_MATCHING "(regular expression matching)"

/* ---- Not for the signal handler ---- */

/* In probe.c: finds the table in the library that holds `inside`, unless that is done. */
void routines_find(uint64_t inside);
