#include "vm-plugin/hosts/pypy/operation_code.h"

#include <stdlib.h>

static const struct {
  const char *prefix;
  enum known_kind kind;
} KINDS[] = {{"getfield_", KNOWN_LOAD},
             {"getarrayitem_", KNOWN_LOAD},
             {"getinteriorfield_", KNOWN_LOAD},
             {"raw_load_", KNOWN_LOAD},
             {"gc_load_", KNOWN_LOAD},
             {"arraylen_gc(", KNOWN_LOAD},
             {"strlen(", KNOWN_LOAD},
             {"strgetitem(", KNOWN_LOAD},
             {"setfield_", KNOWN_STORE},
             {"setarrayitem_", KNOWN_STORE},
             {"setinteriorfield_", KNOWN_STORE},
             {"raw_store(", KNOWN_STORE},
             {"strsetitem(", KNOWN_STORE},
             {"int_mul", KNOWN_MULTIPLY},
             {"float_add(", KNOWN_FLOAT_ADD},
             {"float_sub(", KNOWN_FLOAT_SUBTRACT},
             {"float_mul(", KNOWN_FLOAT_MULTIPLY},
             {"float_truediv(", KNOWN_FLOAT_DIVIDE},
             {"call_f(ConstClass(sqrt_nonneg)", KNOWN_FLOAT_ROOT}};

/* The number of a variable such as i7, p12 or f3, plus one; else 0. */
static uint64_t variable_at(const char *at) {
  bool is_variable = is_char_in(at[0], "ipf") && at[1] >= '0' && at[1] <= '9';
  return is_variable ? strtoull(at + 1, NULL, 10) + 1 : 0;
}

/* In doubt a result counts as unused. Its instruction is then one too many, which is safe. */
enum known_kind pypy_operation_kind(struct text line, struct map *used) {
  const char *end = line.data + line.size, *open = memchr(line.data, '(', line.size), *name = open;
  if (!open) return KNOWN_NOTHING;
  while (name > line.data && name[-1] != ' ') name--;
  struct text rest = {name, (size_t)(end - name)};
  bool has_effect = name == line.data || (text_has_prefix(rest, "call_") &&
                                          !text_has_prefix(rest, "call_f(ConstClass(sqrt"));
  if (!has_effect && !map_get(used, variable_at(line.data))) return KNOWN_NOTHING;
  for (const char *at = open; at < end; at++) {
    uint64_t variable = *at == '(' || *at == ' ' || *at == '[' ? variable_at(at + 1) : 0;
    if (variable) map_put(used, variable, true);
  }
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
    if (*name != *KINDS[i].prefix || !text_has_prefix(rest, KINDS[i].prefix)) continue;
    bool has_fixed_address = KINDS[i].kind <= KNOWN_STORE && open[1] >= '0' && open[1] <= '9';
    return has_fixed_address ? KNOWN_NOTHING : KINDS[i].kind;
  }
  return KNOWN_NOTHING;
}

/* The frame is at rbp, and a fixed address is absolute, relative or in r11. */
static bool may_be_of_operation(const struct known_instruction *known) {
  return known->kind > KNOWN_STORE || (known->base != BASE_NONE && known->base != BASE_RSP &&
                                       known->base != BASE_RBP && known->base != BASE_R11);
}

void pypy_operations_locate(struct operation_code *operations, size_t count, struct text code,
                            uint32_t start) {
  size_t next[KNOWN_KIND_COUNT] = {0}; /* by kind: past the operation that was last given one */
  bool is_uneven[KNOWN_KIND_COUNT] = {0};
  for (uint32_t at = start; at < code.size;) {
    struct known_instruction known = known_instruction_at(code, at);
    if (known.kind && may_be_of_operation(&known)) {
      size_t *index = &next[known.kind];
      while (*index < count && operations[*index].kind != known.kind) ++*index;
      if (*index < count)
        operations[(*index)++] = (struct operation_code){known.kind, at, known.end};
      else
        is_uneven[known.kind] = true;
    }
    at = known.kind ? known.operand : at + 1;
  }
  for (size_t i = 0; i < count; i++) is_uneven[operations[i].kind] |= !operations[i].end;
  for (size_t i = 0; i < count; i++)
    if (is_uneven[operations[i].kind]) operations[i].start = operations[i].end = 0;
}
