#include "vm-plugin/kit/definitions.h"

static bool has_definition(const struct checked_file *file, struct text name, uint32_t first) {
  enum { DECORATOR_LINES = 64 };
  for (uint32_t i = 0; i < DECORATOR_LINES; i++) {
    struct text line = source_file_line(file, first + i);
    if (!line.size) break;
    if (!name.size || *name.data == '<' || memmem(line.data, line.size, name.data, name.size))
      return true;
    if (i == 0 && !memchr(line.data, '@', line.size)) break;
  }
  return false;
}

uint64_t definition_report_source(struct text path, struct text name, uint32_t line) {
  if (!path.size || *path.data == '<') return 0;
  const struct checked_file *file = source_file_find(path, 0, NULL, NULL);
  if (!file || !has_definition(file, name, line ? line : 1)) return 0;
  source_report(file->id, file->text, file->path);
  return file->id;
}
