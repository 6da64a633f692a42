#include "protocol/base/source_path.h"

#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/source_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

vmscope_status source_path_add(struct buffer *folders, const char *folder) {
  char path[PATH_MAX];
  struct stat facts;
  bool exists = realpath(folder, path) && stat(path, &facts) == 0;
  if (!exists || !S_ISDIR(facts.st_mode))
    return error_set(VMSCOPE_INVALID, "cannot look for source in '%s': %s", folder,
                     strerror(exists ? ENOTDIR : errno));
  FOR_FOLDERS(known, *folders) if (strcmp(known, path) == 0) return VMSCOPE_OK;
  buffer_add(folders, path, strlen(path) + 1);
  return folders->failed ? error_no_memory() : VMSCOPE_OK;
}

vmscope_status source_path_parse(struct buffer *folders, const char *text) {
  struct query query;
  vmscope_status status = query_parse(&query, text);
  for (size_t i = 0; i < query.count; i++) {
    if (strcmp(query.parameters[i].name, "source_path") != 0) continue;
    vmscope_status added = source_path_add(folders, query.parameters[i].value);
    if (added) status = added;
  }
  query_free(&query);
  return status;
}

static const char *after_last_parent(const char *path) {
  if (strncmp(path, "../", strlen("../")) == 0) path += strlen("..");
  for (const char *found; (found = strstr(path, "/../"));) path = found + strlen("/..");
  return path;
}

bool source_path_search(struct text folders, struct text file, source_path_visitor *accept,
                        void *context) {
  if (!folders.size || file.size >= PATH_MAX) return false;
  struct buffer name = {0}, path = {0};
  source_file_add_name(&name, file);
  const char *longest = after_last_parent(buffer_string(&name));
  bool is_found = false;
  FOR_FOLDERS(folder, folders) {
    for (const char *end = longest; !is_found && *(end += strspn(end, "/"));
         end += strcspn(end, "/")) {
      buffer_reset(&path);
      buffer_format(&path, "%s/%s", folder, end);
      is_found = accept(context, buffer_string(&path));
    }
  }
  buffer_free(&name);
  buffer_free(&path);
  return is_found;
}
