#include "vm-plugin/hosts/pypy/sources.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "vm-plugin/kit/sources.h"
#include "vm-plugin/output/reports.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { START_TIME_FIELD = 22, DECORATOR_LINES = 64 };

static uint64_t started; /* on CLOCK_REALTIME */
static char first_folder[PATH_MAX];
static struct buffer text;
static uint64_t file_of_text, id_of_text;

/* How long ago the process started, rounded down; 0 if that is not known. */
static uint64_t process_age(void) {
  char line[1024] = "";
  int descriptor = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const char *at = read(descriptor, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
  close(descriptor);
  for (int field = 2; at && field < START_TIME_FIELD; field++) at = strchr(at + 1, ' ');
  if (!at) return 0;
  uint64_t start = (strtoull(at, NULL, 10) + 1) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
  uint64_t now = clock_read(CLOCK_BOOTTIME);
  return now > start ? now - start : 0;
}

void pypy_sources_begin(void) {
  started = clock_read(CLOCK_REALTIME) - process_age();
  if (!getcwd(first_folder, sizeof first_folder)) first_folder[0] = '\0';
}

static void load(struct text file) {
  struct buffer path = {0};
  if (*file.data != '/') buffer_format(&path, "%s/", first_folder);
  buffer_add(&path, file.data, file.size);
  struct stat facts;
  bool is_good =
      source_file_read(buffer_string(&path), SOURCE_MAX_SIZE, &text, &facts) &&
      (uint64_t)facts.st_ctim.tv_sec * SECOND + (uint64_t)facts.st_ctim.tv_nsec <= started;
  id_of_text = is_good ? source_id((struct text){text.data, text.size}) : 0;
  buffer_free(&path);
}

/* A decorated function begins at its first decorator. Modules and lambdas have names like <this>.
 */
static bool has_definition(struct text name, uint32_t line) {
  const char *at = text.data, *end = text.data + text.size;
  for (uint32_t i = 1; at < end && i < line + DECORATOR_LINES; i++) {
    const char *next = memchr(at, '\n', (size_t)(end - at));
    next = next ? next + 1 : end;
    if (i >= line &&
        (!name.size || *name.data == '<' || memmem(at, (size_t)(next - at), name.data, name.size)))
      return true;
    if (i == line && !memchr(at, '@', (size_t)(next - at))) break;
    at = next;
  }
  return false;
}

uint64_t pypy_source_of(struct text file, struct text name, uint32_t line) {
  if (!file.size || *file.data == '<') return 0;
  uint64_t key = hash_bytes(0, file.data, file.size);
  if (key != file_of_text) load(file);
  file_of_text = key;
  if (!id_of_text || !has_definition(name, line)) return 0;
  source_report(id_of_text, (struct text){text.data, text.size});
  return id_of_text;
}

void pypy_sources_rest(void) {
  buffer_free(&text);
  file_of_text = 0;
}
