/* The names of .NET: RESULT [ASSEMBLY] TYPE::METHOD(PARAMETERS)[TIER], and "stub KIND<OWNER>" for
 * its own code. A type within the result or the parameters may have an [ASSEMBLY] too, but with no
 * space after it. */
#include "protocol/code_maps/dialect.h"

#include "protocol/base/hash.h"

static const char *find(const char *start, const char *end, const char *part) {
  return memmem(start, (size_t)(end - start), part, strlen(part));
}

static bool read_method(struct text name, struct meaning *meaning) {
  const char *end = name.data + name.size, *method = find(name.data, end, "::");
  const char *parameters = method ? find(method, end, "(") : NULL;
  const char *last = parameters ? memrchr(parameters, ')', (size_t)(end - parameters)) : NULL;
  if (!last || (last + 1 < end && last[1] != '[')) return false;
  const char *type = method;
  while (type > name.data + 2 && !(type[-2] == ']' && type[-1] == ' ')) type--;
  const char *assembly = memrchr(name.data, '[', (size_t)(type - name.data));
  if (!assembly || assembly == name.data || assembly[-1] != ' ' || type[-1] != ' ') return false;
  meaning->code_name = (struct text){type, (size_t)(end - type)};
  meaning->function = (struct guest_function){
      {type, (size_t)(parameters - type)},
      {assembly + 1, (size_t)(type - assembly) - strlen("[] ")},
      /* This keeps overloads apart. */
      .column = (uint32_t)hash_bytes(0, parameters, (size_t)(last - parameters))};
  meaning->is_whole = true;
  return true;
}

static bool read_name(struct text name, struct meaning *meaning) {
  bool is_stub = (text_has_prefix(name, "stub ") || text_has_prefix(name, "stub<")) &&
                 name.data[name.size - 1] == '>';
  if (is_stub) meaning->category = CATEGORY_RUNTIME;
  meaning->has_no_frame = is_stub && find(name.data, name.data + name.size, "<VSD_");
  return is_stub || read_method(name, meaning);
}

static const struct dialect dotnet_dialect = {.read_name = read_name};
DIALECT(dotnet_dialect);
