/* One side of a comparison: what a diff needs of a profile, copied out so that only one profile is
 * held at a time. */
#pragma once

#include "analysis/views/view.h"

enum { OLD, NEW, SIDES };

struct side_function {
  const char *name;
  const char *shown_name; /* for a native function, one that no namesake has */
  uint64_t symbol;        /* a hash of its signature, library and short file name */
  uint64_t address;       /* of its native code in that library, or 0 */
  const char *home;       /* its file, else its library, else "" */
  const char *where;      /* as the views show it; may be NULL */
  const char *file;
  uint32_t line, last_line;
  const uint64_t *texts; /* a hash of each line of its file, from line 1; NULL without source */
  uint32_t text_count;
  struct amount self, total;
  uint64_t compiled, interpreted; /* parts of the weight of `self` */
  bool may_be_inlined;            /* generated code that was sampled may have run it */
  const char *abort_reason;       /* why the JIT gave up on it, or NULL */
  uint32_t match;                 /* set by functions_match; the same for the same function */
};

struct side_line {
  const struct side_function *function;
  uint32_t line, last_line; /* 0 for its time that has no line */
  const char *short_file, *text;
  struct amount self;
};

struct side {
  bool wants_lines; /* set before side_read; the rest starts as zeros */
  struct pool pool;
  struct map line_hashes; /* the id of a source -> the `texts` of its functions */
  struct amount whole, categories[CATEGORY_COUNT];
  struct side_function *functions;
  struct side_line *lines;
  uint32_t function_count, line_count;
  bool is_wall;
  const char *filters; /* their description, or "" */
  vmscope_rows *notes; /* rows with the notes that every view of the profile has */
};

/* Reads the samples that pass the query's filters. Call side_free whatever the outcome. */
vmscope_status side_read(struct side *side, int64_t profile, const struct query *query);
void side_free(struct side *side);

/* The hash of a line of a function's file, or 0. */
static inline uint64_t side_text(const struct side_function *function, int64_t line) {
  return line > 0 && line <= function->text_count ? function->texts[line - 1] : 0;
}

/* ---- Matching ---- */

/* Finds the same function and the same line in two runs, between which the source may have been
 * edited, moved or renamed. What is in doubt stays unmatched. */

/* Sets every function's `match`, from 1 up, and returns how many there are; 0 if out of memory. */
uint32_t functions_match(struct side sides[SIDES]);

/* The line of `to` that a line of the same function `from` has become; 0 if it is gone. */
uint32_t line_match(const struct side_function *from, uint32_t line,
                    const struct side_function *to);
