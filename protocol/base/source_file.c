#include "protocol/base/source_file.h"

#include "protocol/base/clock.h"
#include "protocol/base/query.h"

#include <fcntl.h>
#include <unistd.h>

/* Opening a device or a pipe could have effects, so the kind of file is checked first. */
bool source_file_read(const char *path, size_t limit, struct buffer *text, struct stat *facts) {
  buffer_reset(text);
  if (stat(path, facts) != 0 || !S_ISREG(facts->st_mode) || (size_t)facts->st_size > limit ||
      !buffer_reserve(text, (size_t)facts->st_size))
    return false;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return false;
  ssize_t size = read(descriptor, text->data, (size_t)facts->st_size);
  if (fstat(descriptor, facts) == 0 && size == facts->st_size) text->size = (size_t)size;
  close(descriptor);
  return text->size > 0;
}

void source_file_add_name(struct buffer *path, struct text name) {
  size_t start = path->size, scheme = text_has_prefix(name, "file:///") ? strlen("file://") : 0;
  buffer_add(path, name.data + scheme, name.size - scheme);
  if (!scheme || !*buffer_string(path)) return;
  char *url = path->data + start;
  url[strcspn(url, "?#")] = '\0';
  query_unescape(url);
  path->size = start + strlen(url);
}

bool source_file_predates(const struct stat *facts, const struct process_stat *process) {
  uint64_t changed = (uint64_t)facts->st_ctim.tv_sec * SECOND + (uint64_t)facts->st_ctim.tv_nsec;
  return changed <=
         clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + process->started_before;
}
