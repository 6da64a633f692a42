/* The names of PHP's JIT: JIT$FUNCTION, TRACE-NUMBER$FUNCTION$LINE, and JIT$$NAME for its own code.
 * Code outside any function has its file's name. */
#include "protocol/code_maps/dialect.h"

/* From 8.4 on, a closure that is compiled whole is {closure:...}:FILE:LINE. */
static void take_place(struct guest_function *function) {
  struct text rest = function->name;
  uint32_t line;
  if (!name_take_last_number(&rest, ':', &line)) return;
  const char *brace = memmem(rest.data, rest.size, "}:/", strlen("}:/"));
  if (!brace) return;
  size_t size = (size_t)(brace + 1 - rest.data);
  *function = (struct guest_function){
      {rest.data, size}, {rest.data + size + 1, rest.size - size - 1}, .line = line};
}

static bool read_name(struct text name, struct meaning *meaning) {
  if (name_take_prefix(&name, "JIT$$")) {
    meaning->category = CATEGORY_RUNTIME;
    return true;
  }
  if (name_take_prefix(&name, "TRACE-")) {
    uint32_t line;
    while (name.size && *name.data >= '0' && *name.data <= '9') name.data++, name.size--;
    if (!name_take_prefix(&name, "$")) return false;
    name_take_last_number(&name, '$', &line); /* an anonymous class's name is cut before it */
  } else if (!name_take_prefix(&name, "JIT$")) {
    return false;
  }
  meaning->function.name = name;
  take_place(&meaning->function);
  return name.size > 0;
}

static const struct dialect php_dialect = {.read_name = read_name};
DIALECT(php_dialect);
