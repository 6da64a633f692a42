/* The names of Julia's code: KIND_FUNCTION_NUMBER. Each specialization of a method has its own
 * number, and the methods of a function differ in where they begin. */
#include "protocol/code_maps/dialect.h"

static bool read_name(struct text name, struct meaning *meaning) {
  uint32_t number;
  if (!name_take_last_number(&name, '_', &number)) return false;
  meaning->line_bias = DUMP_LINE_BIAS;
  if (text_has_prefix(name, "jfptr_") || text_has_prefix(name, "jlplt_") ||
      text_has_prefix(name, "jlcapi_")) {
    meaning->category = CATEGORY_RUNTIME;
    return true;
  }
  if (!name_take_prefix(&name, "julia_") && !name_take_prefix(&name, "japi1_") &&
      !name_take_prefix(&name, "japi3_"))
    return false;
  meaning->function.name = name;
  meaning->has_namesakes = meaning->is_whole = true;
  return name.size > 0;
}

static const struct dialect julia_dialect = {.read_name = read_name};
DIALECT(julia_dialect);
