#include "protocol/primitives/table.h"

#include "protocol/base/rows.h"

#include <stdio.h>

#define INTEGER(name)                                                                              \
  { name, VMSCOPE_INTEGER }
#define STRING(name)                                                                               \
  { name, VMSCOPE_STRING }
#define ROWS(name)                                                                                 \
  { name, VMSCOPE_ROWS }
#define BRACED(...)                                                                                \
  { __VA_ARGS__ }
#define PRIMITIVE(name, Name, function, parameters, result, from_outside, help)                    \
  {#name, BRACED parameters, VMSCOPE_##result, from_outside, help},

const struct primitive primitives[] = {
#include "protocol/primitives/table.def"
};

enum { PRIMITIVE_COUNT = sizeof primitives / sizeof *primitives };

const struct primitive *primitive_find(const char *name) {
  for (size_t i = 0; i < PRIMITIVE_COUNT; i++)
    if (strcmp(primitives[i].name, name) == 0) return &primitives[i];
  return NULL;
}

size_t primitive_parameter_count(const struct primitive *primitive) {
  size_t count = 0;
  while (count < PRIMITIVE_MAX_PARAMETERS && primitive->parameters[count].name) count++;
  return count;
}

const char *type_name(vmscope_type type) {
  static const char *const names[] = {"nothing", "integer", "double", "string", "bytes", "rows"};
  return (size_t)type < sizeof names / sizeof *names ? names[type] : "an unknown type";
}

vmscope_status primitives_list(vmscope_rows **result) {
  static const struct column columns[] = {{"name", "text"},
                                          {"parameters", "text"},
                                          {"result", "text"},
                                          {"from_outside", "hidden"},
                                          {"help", "text"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Primitives");
  for (const struct primitive *at = primitives; at < primitives + PRIMITIVE_COUNT; at++) {
    char parameters[128] = "";
    for (size_t i = 0; i < primitive_parameter_count(at); i++) {
      size_t used = strlen(parameters);
      (void)snprintf(parameters + used, sizeof parameters - used, "%s%s: %s", i ? ", " : "",
                     at->parameters[i].name, type_name(at->parameters[i].type));
    }
    rows_add_string(rows, at->name);
    rows_add_string(rows, parameters);
    rows_add_string(rows, type_name(at->result));
    rows_add_integer(rows, at->from_outside);
    rows_add_string(rows, at->help);
  }
  return rows_finish(rows, result);
}
