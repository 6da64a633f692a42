#include "vm-plugin/hosts/sbcl/regions.h"

#include "vm-plugin/hosts/sbcl/code.h"

static const struct lambda *lambdas_of(const struct component *component, size_t *count) {
  *count = COUNT_OF(component->lambdas, struct lambda);
  return (const struct lambda *)component->lambdas.data;
}

static uint32_t end_of(const struct component *component, size_t index) {
  size_t count;
  const struct lambda *lambdas = lambdas_of(component, &count);
  return index + 1 < count ? lambdas[index + 1].offset : lambdas->elsewhere;
}

bool lambda_is_entry(const struct component *component, size_t index, uint32_t *first) {
  size_t count;
  const struct lambda *lambda = &lambdas_of(component, &count)[index];
  const uint32_t *entries = (const uint32_t *)component->entries.data;
  for (size_t i = 0; i < COUNT_OF(component->entries, uint32_t); i++) {
    *first = entries[i] + ENTRY_HEADER_SIZE;
    if (*first >= lambda->offset && *first < end_of(component, index)) return true;
  }
  return false;
}

/* Of two that begin at one offset, the later counts. */
static void add_region(const struct component *component, struct code_writer *writer,
                       uint32_t offset, uint32_t kind, const char *name) {
  if (offset < component->bytes.size) code_writer_add_region(writer, offset, kind, name);
}

/* An entry point has its body after it under the same name, or else in it. */
static uint32_t prolog_end(const struct component *component, size_t index) {
  size_t count;
  const struct lambda *lambda = &lambdas_of(component, &count)[index], *next = lambda + 1;
  uint32_t first;
  bool has_body_after = index + 1 < count && !lambda_is_entry(component, index + 1, &first) &&
                        text_equals(next->name, lambda->name);
  return has_body_after ? next->offset : lambda->start;
}

void component_add_regions(const struct component *component, struct code_writer *writer) {
  const uint32_t *entry = (const uint32_t *)component->entries.data;
  const uint32_t *entries_end = entry + COUNT_OF(component->entries, uint32_t);
  size_t count;
  const struct lambda *lambdas = lambdas_of(component, &count);
  if (entry == entries_end) return;
  add_region(component, writer, 0, REGION_DATA, "data");
  for (size_t i = 0; i < count; i++) {
    uint32_t first, end = end_of(component, i);
    if (i && lambdas[i].offset < end && !lambda_is_entry(component, i, &first) &&
        prolog_end(component, i - 1) == lambdas[i].offset)
      add_region(component, writer, lambdas[i].offset, REGION_UNDIVIDED, "");
    for (; entry < entries_end && (first = *entry + ENTRY_HEADER_SIZE) < end; entry++) {
      uint32_t body = component->lacks_debug_info ? first : prolog_end(component, i);
      if (entry != (const uint32_t *)component->entries.data)
        add_region(component, writer, *entry, REGION_DATA, "data");
      if (body > first) add_region(component, writer, first, VMSCOPE_REGION_PROLOG, "prolog");
      if (body < end)
        add_region(component, writer, body > first ? body : first, REGION_UNDIVIDED, "");
    }
  }
  add_region(component, writer, lambdas->elsewhere, VMSCOPE_REGION_EXIT, "rare paths");
}
