/* The full names of the functions in DWARF: with their namespaces and classes, without parameters.
 * Start from {0}. */
#ifndef ANALYSIS_SYMBOLS_FUNCTION_NAMES_H
#define ANALYSIS_SYMBOLS_FUNCTION_NAMES_H

#include "protocol/base/buffer.h"
#include "protocol/base/map.h"

#include <elfutils/libdw.h>

struct function_names {
  struct map by_declaration; /* strings to be freed */
  struct buffer scratch;
};

/* The name of a function or an inlined call, valid as long as `names` and the DWARF are. NULL if it
 * has none. When memory runs out it is the bare name. */
const char *function_names_get(struct function_names *names, Dwarf_Die *entry);

void function_names_free(struct function_names *names);

#endif
