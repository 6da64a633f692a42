/* The one table of primitives. Every binding, and the reference page, is made from it. */
#ifndef PROTOCOL_PRIMITIVES_TABLE_H
#define PROTOCOL_PRIMITIVES_TABLE_H

#include "protocol/vmscope.h"

#include <stdbool.h>

enum { PRIMITIVE_MAX_PARAMETERS = 4 };

/* A primitive is a C function that returns a vmscope_status. It takes an int64_t, a double or a
 * const char * for each parameter, a pointer and a size for bytes, and last, if it has a result, a
 * pointer to that. */
struct primitive {
  const char *name;
  void (*function)(void); /* NULL: it is `analysis_symbol` in the analysis library */
  const char *analysis_symbol;
  struct {
    const char *name;
    vmscope_type type;
  } parameters[PRIMITIVE_MAX_PARAMETERS];
  vmscope_type result;
  bool from_outside; /* another process may call it: it takes no address or path and runs no code */
  const char *help;
};

const struct primitive *primitive_find(const char *name);
size_t primitive_parameter_count(const struct primitive *primitive);
const char *type_name(vmscope_type type);

#endif
