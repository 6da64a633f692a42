/* The names of PHP's JIT: JIT$FUNCTION, TRACE-NUMBER$FUNCTION$LINE, and JIT$$NAME for its own code.
 * Code outside any function has its file's name. */
#include "protocol/code_maps/dialect.h"

static bool read_name(struct text name, struct meaning *meaning) {
  if (name_take_prefix(&name, "JIT$$")) {
    meaning->category = CATEGORY_RUNTIME;
    return true;
  }
  if (name_take_prefix(&name, "TRACE-")) {
    uint32_t line;
    while (name.size && *name.data >= '0' && *name.data <= '9') name.data++, name.size--;
    if (!name_take_prefix(&name, "$") || !name_take_last_number(&name, '$', &line)) return false;
  } else if (!name_take_prefix(&name, "JIT$")) {
    return false;
  }
  meaning->function.name = name;
  return name.size > 0;
}

static const struct dialect php_dialect = {.read_name = read_name};
DIALECT(php_dialect);
