#include "protocol/base/memory_map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* START-END RIGHTS OFFSET DEVICE INODE PATH */
static bool parse(char *line, struct memory_range *range) {
  line[strcspn(line, "\n")] = '\0';
  *range = (struct memory_range){.start = strtoull(line, &line, 16)};
  if (*line) range->end = strtoull(line + 1, &line, 16);
  if (strlen(line) < sizeof " r-xp") return false;
  range->is_executable = line[3] == 'x';
  range->offset = strtoull(line + strlen(" r-xp"), &line, 16);
  line = *line ? strchr(line + 1, ' ') : NULL;
  if (!line) return false;
  range->inode = strtoull(line, &line, 10);
  range->path = line + strspn(line, " ");
  return true;
}

bool memory_map_each(const char *folder, memory_range_visitor *visit, void *context) {
  char path[96], *line = NULL;
  (void)snprintf(path, sizeof path, "%s/maps", folder);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool has_any = false;
  struct memory_range range;
  for (size_t capacity = 0; getline(&line, &capacity, file) > 0; has_any = true)
    if (parse(line, &range)) visit(context, &range);
  free(line);
  (void)fclose(file);
  return has_any;
}
