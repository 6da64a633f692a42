#include "vm-plugin/kit/sources.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "vm-plugin/output/reports.h"

#include <fcntl.h>
#include <unistd.h>

/* Opening a device or a pipe could have effects, so the file is looked at first. */
bool source_file_read(const char *path, struct buffer *text, struct stat *file) {
  buffer_reset(text);
  if (stat(path, file) != 0 || !S_ISREG(file->st_mode) || file->st_size > SOURCE_MAX_SIZE ||
      !buffer_reserve(text, (size_t)file->st_size))
    return false;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return false;
  ssize_t size = read(descriptor, text->data, (size_t)file->st_size);
  if (fstat(descriptor, file) == 0 && size == file->st_size) text->size = (size_t)size;
  close(descriptor);
  return text->size > 0;
}

uint64_t source_id(struct text text) { return hash_bytes(0, text.data, text.size) | 1; }

static uint64_t key_of(uint64_t id) { return hash_word(RECORD_SOURCE, id); }

bool source_refresh(uint64_t id) { return report_refresh(key_of(id)); }

void source_report(uint64_t id, struct text text) {
  if (source_refresh(id)) return;
  struct record_source source = {{.kind = RECORD_SOURCE, .time = clock_now()}, id};
  struct buffer record = {0};
  record_begin(&record, &source, sizeof source);
  record_add_text(&record, text);
  record_end(&record, 0);
  report_retained(key_of(id), RETAIN_WHILE_ROOM, &record);
  buffer_free(&record);
}
