#include "analysis/symbols/function_names.h"

#include "analysis/symbols/demangle.h"

#include <dwarf.h>
#include <stdlib.h>

enum { REFERENCES_MAX = 16, SCOPES_MAX = 32 };

static const char *string_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Die declaration_of(Dwarf_Die entry) {
  Dwarf_Attribute attribute;
  for (int i = 0; i < REFERENCES_MAX; i++) {
    Dwarf_Die next;
    if (!(dwarf_attr(&entry, DW_AT_abstract_origin, &attribute) ||
          dwarf_attr(&entry, DW_AT_specification, &attribute)) ||
        !dwarf_formref_die(&attribute, &next))
      break;
    entry = next;
  }
  return entry;
}

/* Goes to the child that is, or holds, the entry at `offset`. */
static bool descend(Dwarf_Die *scope, Dwarf_Off offset) {
  Dwarf_Die child, next;
  if (dwarf_child(scope, &child) != 0) return false;
  while (dwarf_siblingof(&child, &next) == 0 && dwarf_dieoffset(&next) <= offset) child = next;
  *scope = child;
  return dwarf_dieoffset(scope) <= offset;
}

static void add_scopes(struct buffer *name, Dwarf_Die *declaration) {
  Dwarf_Die scope;
  if (!dwarf_diecu(declaration, &scope, NULL, NULL)) return;
  int language = dwarf_srclang(&scope);
  if (language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
      language == DW_LANG_C11)
    return;
  Dwarf_Off offset = dwarf_dieoffset(declaration);
  for (int i = 0; i < SCOPES_MAX && descend(&scope, offset); i++) {
    if (dwarf_dieoffset(&scope) == offset) return;
    int tag = dwarf_tag(&scope);
    const char *word = string_of(&scope, DW_AT_name);
    if (!word) word = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    if (tag != DW_TAG_lexical_block) buffer_format(name, "%s::", word);
  }
}

/* GCC gives no linkage name to a function that only its own file can see. */
const char *function_names_get(struct function_names *names, Dwarf_Die *entry) {
  Dwarf_Die declaration = declaration_of(*entry);
  const char *known = map_get_pointer(&names->by_declaration, (uintptr_t)declaration.addr);
  if (known) return known;
  const char *bare = string_of(entry, DW_AT_name), *symbol = string_of(entry, DW_AT_linkage_name);
  if (!symbol) symbol = string_of(entry, DW_AT_MIPS_linkage_name);
  struct buffer *name = &names->scratch;
  buffer_reset(name);
  if (!symbol || !demangle(name, symbol, DEMANGLE_NAME)) {
    if (!bare) return NULL;
    add_scopes(name, &declaration);
    buffer_add_string(name, bare);
  }
  char *copy = strdup(buffer_string(name));
  if (copy && !name->failed &&
      map_put_pointer(&names->by_declaration, (uintptr_t)declaration.addr, copy))
    return copy;
  free(copy);
  return bare;
}

void function_names_free(struct function_names *names) {
  for (size_t i = 0; i < names->by_declaration.capacity; i++)
    free((void *)(uintptr_t)names->by_declaration.entries[i].value);
  map_free(&names->by_declaration);
  buffer_free(&names->scratch);
}
