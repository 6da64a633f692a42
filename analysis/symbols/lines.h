/* From native code to source, through DWARF, or else through Go's own table. A unit is read when it
 * is first asked about. */
#pragma once

#include "analysis/symbols/debug_info.h"

enum { LINES_MAX_DEPTH = 64 };

struct lines;

/* A line in a function. The strings last as long as the `struct lines`. */
struct native_place {
  const char *function;         /* NULL: the function that the machine code itself is */
  const char *file;             /* NULL if not known */
  const char *directory;        /* where the compiler ran, or NULL */
  uint32_t function_line, line; /* 0 if not known */
  const char *declared; /* the function's name in the source, also without `function`; or NULL */
  uint64_t variant;     /* differs between namesakes that are defined on one line */
};

/* Compilers spell one file in several ways, so files are compared by this last part of a path. */
static inline const char *file_name_of(const char *path) {
  const char *slash = path ? strrchr(path, '/') : NULL;
  return slash ? slash + 1 : path;
}

/* Receives the places, innermost first, of the code from `address` up to that of the next call. The
 * last one has no `function`. A count of 0 means that nothing is known. */
typedef void lines_visitor(void *context, uint64_t address, const struct native_place *places,
                           size_t count);

/* NULL if neither can be used. `debug` must stay open until lines_close, and hears
 * of what cannot be read. */
struct lines *lines_open(struct debug_info *debug);
void lines_close(struct lines *lines);

/* Visits the code from `start` to `end` in order. Returns false when out of memory. */
bool lines_visit(struct lines *lines, uint64_t start, uint64_t end, lines_visitor *visit,
                 void *context);
