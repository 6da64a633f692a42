#include "analysis/symbols/package.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define DATABASE "/var/lib/dpkg/info"

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* With /lib and /bin merged into /usr, a package may list a file under either name. */
static bool lists(struct buffer *scratch, const char *list, const char *path) {
  char list_path[sizeof DATABASE + NAME_MAX + 1];
  (void)snprintf(list_path, sizeof list_path, DATABASE "/%s", list);
  buffer_reset(scratch);
  if (!buffer_add_file(scratch, list_path)) return false;
  const char *text = buffer_string(scratch);
  const char *rest = starts_with(path, "/usr/") ? path + strlen("/usr") : path;
  for (const char *at = text; (at = strstr(at, rest)); at++) {
    const char *line = at;
    while (line > text && line[-1] != '\n') line--;
    if (at[strlen(rest)] == '\n' && (line == at || starts_with(line, path))) return true;
  }
  return false;
}

void package_add_debug_name(struct buffer *name, const char *path) {
  enum { LIKENESS = 5 };
  char real[PATH_MAX];
  bool may_be_packaged = realpath(path, real) && !starts_with(real, "/usr/local/") &&
                         (starts_with(real, "/usr/") || starts_with(real, "/lib") ||
                          starts_with(real, "/bin/") || starts_with(real, "/sbin/"));
  DIR *folder = may_be_packaged ? opendir(DATABASE) : NULL;
  if (!folder) return;
  struct buffer scratch = {0};
  const struct dirent *entry = NULL;
  /* Most packages are named like their files, so those are read first. */
  for (int wants_like = 1; wants_like >= 0 && !entry; wants_like--) {
    rewinddir(folder);
    while ((entry = readdir(folder))) {
      const char *extension = strrchr(entry->d_name, '.');
      bool is_like = strncmp(entry->d_name, basename(real), LIKENESS) == 0;
      if (extension && strcmp(extension, ".list") == 0 && is_like == wants_like &&
          lists(&scratch, entry->d_name, real))
        break;
    }
  }
  if (entry) { /* NAME.list or NAME:ARCHITECTURE.list */
    const char *list = entry->d_name, *colon = strchr(list, ':');
    buffer_add(name, list, (size_t)((colon ? colon : strrchr(list, '.')) - list));
    buffer_add_string(name, starts_with(list, "libc6:") ? "-dbg" : "-dbgsym");
  }
  name->failed |= scratch.failed;
  buffer_free(&scratch);
  closedir(folder);
}
