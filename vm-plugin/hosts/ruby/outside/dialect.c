/* The names of Ruby's JITs: METHOD@FILE:LINE, after "[JIT] " from YJIT and "zjit::" from ZJIT.
 * Ruby 3.3 has CLASS#METHOD. */
#include "protocol/code_maps/dialect.h"

static bool read_name(struct text name, struct meaning *meaning) {
  bool is_zjit = name_take_prefix(&name, "zjit::") || name_take_prefix(&name, "ZJIT: ");
  if (!is_zjit && !name_take_prefix(&name, "[JIT] ")) return false;
  meaning->code_name = name;
  struct guest_function *function = &meaning->function;
  const char *end =
      name_take_last_number(&name, ':', &function->line) ? memchr(name.data, '@', name.size) : NULL;
  if (!end || end == name.data) {
    if (is_zjit || text_has_prefix(name, "YJIT "))
      meaning->category = CATEGORY_RUNTIME;
    else
      *function = (struct guest_function){.name = meaning->code_name};
    return true;
  }
  const char *last = name.data + name.size - 1;
  if (end < last && end[1] == '@' && strchr("+-", end[-1])) end++; /* a unary operator */
  function->name = (struct text){name.data, (size_t)(end - name.data)};
  function->file = (struct text){end + 1, (size_t)(last - end)};
  return true;
}

static const struct dialect ruby_dialect = {.read_name = read_name};
DIALECT(ruby_dialect);
