/* BeamAsm's names: MODULE:FUNCTION/ARITY, and global::NAME for its own code. In a perf map each has
 * a $ before it. */
#include "protocol/code_maps/dialect.h"

static bool read_name(struct text name, struct meaning *meaning) {
  name_take_prefix(&name, "$");
  struct text rest = name;
  if (name_take_prefix(&rest, "global::") || name_take_suffix(&rest, "::codeHeader") ||
      name_take_suffix(&rest, "::codeFooter")) {
    meaning->category = CATEGORY_RUNTIME;
    return true;
  }
  name_take_suffix(&name, "-CodeInfoPrologue");
  rest = meaning->function.name = name;
  uint32_t arity;
  return name_take_last_number(&rest, '/', &arity) && memchr(rest.data, ':', rest.size);
}

static const struct dialect erlang_dialect = {.read_name = read_name};
DIALECT(erlang_dialect);
