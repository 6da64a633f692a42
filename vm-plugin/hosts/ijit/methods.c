#include "vm-plugin/hosts/ijit/methods.h"

#include "protocol/base/binary_search.h"
#include "protocol/base/clock.h"
#include "vm-plugin/kit/host.h"

#include <stdlib.h>

static struct text bounded(const char *name) {
  return name ? (struct text){name, strnlen(name, LOAD_MAX_NAME)} : text_of("");
}

static struct text append(char **end, struct text text) {
  struct text copy = {*end, text.size};
  if (text.size) *end = mempcpy(*end, text.data, text.size);
  return copy;
}

struct method *method_copy(const struct ijit_inline *given) {
  if (!given->size || given->size > CODE_MAX_SIZE ||
      !memory_is_readable((uintptr_t)given->address, given->size))
    return NULL;
  struct text name = bounded(given->name), owner = bounded(given->class_name);
  struct text file = bounded(given->file), joint = text_of("::");
  if (!owner.size || memmem(name.data, name.size, owner.data, owner.size))
    owner.size = joint.size = 0;
  struct text bytes = {given->address, given->parent ? 0 : given->size};
  struct text lines = {(const char *)given->lines,
                       given->lines ? given->line_count * sizeof *given->lines : 0};
  struct method *method = malloc(sizeof *method + lines.size + bytes.size + file.size + owner.size +
                                 joint.size + name.size);
  if (!method) return NULL;
  *method =
      (struct method){given->id,   given->parent, (uintptr_t)given->address,
                      given->size, clock_now(),   .line_count = lines.size / sizeof *given->lines};
  char *end = (char *)(method + 1);
  method->lines = (const struct ijit_line *)append(&end, lines).data;
  method->bytes = append(&end, bytes);
  method->self.function.file = append(&end, file);
  method->self.function.name = (struct text){end, owner.size + joint.size + name.size};
  append(&end, owner);
  append(&end, joint);
  append(&end, name);
  return method;
}

static uint32_t line_at(const struct method *method, uint64_t address) {
  size_t at =
      PARTITION_POINT(i, method->line_count, method->lines[i].end <= address - method->address);
  return at < method->line_count ? method->lines[at].line : 0;
}

/* `family` has each method after its caller, so the last that holds an address is the innermost. */
static void add_line(const struct buffer *family, uint64_t address, struct buffer *lines) {
  const struct method *const *first = (const struct method *const *)family->data;
  const struct method *const *at = first + family->size / sizeof(struct method *) - 1;
  while (at > first && !method_holds(*at, address)) at--;
  struct load_line line = {address, line_at(*at, address),
                           .inlined = at > first ? &(*at)->self : NULL};
  buffer_add(lines, &line, sizeof line);
}

void method_lines(const struct method *method, struct method *const *inlines, size_t count,
                  struct buffer *lines) {
  enum { MEMBER = sizeof(struct method *) };
  struct buffer family = {0};
  buffer_add(&family, (const void *)&method, MEMBER);
  for (size_t at = 0; at < family.size / MEMBER && family.size / MEMBER <= count; at++) {
    const struct method *caller = ((const struct method **)family.data)[at];
    for (size_t i = 0; i < count; i++) {
      struct method *callee = inlines[i];
      if (!callee || callee == caller || callee->parent != caller->id ||
          !method_holds(caller, callee->address))
        continue;
      callee->self.caller = at ? &caller->self : NULL;
      buffer_add(&family, (const void *)&callee, MEMBER);
    }
  }
  bool has_lines = !family.failed && (family.size > MEMBER || method->line_count);
  for (size_t at = 0; has_lines && at < family.size / MEMBER; at++) {
    const struct method *member = ((const struct method **)family.data)[at];
    add_line(&family, member->address, lines);
    for (size_t i = 0; i < member->line_count; i++)
      add_line(&family, member->address + member->lines[i].end, lines);
    add_line(&family, member->address + member->size, lines);
  }
  buffer_free(&family);
}
