/* The true lines of V8's code, with the functions that are inlined at each.
 *
 * A jitdump has only the innermost line, and some releases give it the wrong file. V8's log has
 * all. An isolate's thread makes a table as it logs the code, and whoever reads the jitdump picks
 * that up. Neither takes a lock. */
#pragma once

#include "protocol/base/map.h"
#include "vm-plugin/kit/code_map_reader.h"

struct logged_function {
  uint32_t start, end; /* as offsets in its script */
  char name[];         /* NAME FILE:LINE:COLUMN, with the log's escapes */
};

struct logged_code {
  uint64_t address, size, function;
  bool wants_table;
  bool wants_source_map;                     /* its script is new, and source maps are on */
  struct text positions, inlinings, inlined; /* the last three fields of code-source-info */
};

/* `functions` has a logged_function for the address of each SharedFunctionInfo. Only for the
 * isolate's thread, while it logs the code. */
void positions_add(const struct map *functions, const struct logged_code *code);

/* Gives a load what the log said of its code. Under LOCK_UPKEEP. */
void positions_amend(struct load *load);

/* Takes digits off the front. Gives -1 if there are none, or the number is negative. */
int64_t positions_take_number(struct cursor *cursor, unsigned base);
