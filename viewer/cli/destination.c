#include "viewer/cli/destination.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/text/text.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXTENSION ".vmscope"

struct finished_file {
  char *path;
  struct stat facts; /* as we left it */
};

static size_t stem_size(const char *path) {
  const char *extension = strrchr(path, '.');
  return extension && strcmp(extension, EXTENSION) == 0 ? (size_t)(extension - path) : strlen(path);
}

static void name_next_in_series(struct destination *destination) {
  const char *path = destination->options.path;
  time_t now = (time_t)(clock_read(CLOCK_REALTIME) / SECOND);
  destination->stamp = now > destination->stamp ? now : destination->stamp + 1;
  for (;; destination->stamp++) {
    char stamp[32];
    struct tm parts;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&destination->stamp, &parts));
    buffer_reset(&destination->path);
    buffer_format(&destination->path, "%.*s.%s" EXTENSION, (int)stem_size(path), path, stamp);
    if (access(buffer_string(&destination->path), F_OK) != 0) return;
  }
}

static vmscope_status name_next(struct destination *destination) {
  if (destination->options.period)
    name_next_in_series(destination);
  else
    buffer_add_string(&destination->path, destination->options.path);
  destination->due =
      destination->options.period ? clock_now() + destination->options.period : UINT64_MAX;
  buffer_string(&destination->path);
  return destination->path.failed ? error_no_memory() : VMSCOPE_OK;
}

vmscope_status destination_open(struct destination *destination,
                                const struct destination_options *options) {
  destination->options = *options;
  vmscope_status status = name_next(destination);
  if (status) return status;
  status = builder_create(destination->path.data, options->overwrite, &destination->builder);
  struct stat facts;
  if (status == VMSCOPE_INVALID && stat(destination->path.data, &facts) == 0 &&
      S_ISREG(facts.st_mode))
    error_describe("%s; choose another name with -o, or give --force", vmscope_error());
  return status;
}

static bool is_as_we_left_it(const struct finished_file *file) {
  struct stat facts;
  return stat(file->path, &facts) == 0 && facts.st_dev == file->facts.st_dev &&
         facts.st_ino == file->facts.st_ino && facts.st_size == file->facts.st_size &&
         memcmp(&facts.st_mtim, &file->facts.st_mtim, sizeof facts.st_mtim) == 0;
}

static void forget_oldest(struct destination *destination, bool remove) {
  struct finished_file *oldest = (struct finished_file *)destination->finished.data;
  if (remove && is_as_we_left_it(oldest)) unlink(oldest->path);
  free(oldest->path);
  destination->finished.size -= sizeof *oldest;
  memmove(oldest, oldest + 1, destination->finished.size);
}

vmscope_status destination_rotate(struct destination *destination) {
  struct finished_file *file = buffer_extend(&destination->finished, sizeof *file);
  if (file) file->path = strdup(destination->path.data);
  if (!file || !file->path) return error_no_memory();
  vmscope_status status = name_next(destination);
  if (!status) status = builder_rotate(destination->builder, destination->path.data, false);
  if (!status) status = builder_commit(destination->builder);
  if (status) return status;
  (void)stat(file->path, &file->facts);
  if (destination->finished.size / sizeof *file >= destination->options.keep)
    forget_oldest(destination, destination->options.keep > 0);
  return VMSCOPE_OK;
}

void destination_add_words(const struct destination *destination, struct buffer *words) {
  const char *path = destination->options.path;
  char *start = strndup(path, destination->options.period ? stem_size(path) : strlen(path));
  if (path[0] == '-') buffer_add_string(words, "./");
  text_add_quoted(words, start ? start : path);
  if (destination->options.period) buffer_add_string(words, ".*Z" EXTENSION);
  free(start);
}

void destination_close(struct destination *destination) {
  if (destination->builder) builder_destroy(destination->builder);
  while (destination->finished.size) forget_oldest(destination, false);
  buffer_free(&destination->finished);
  buffer_free(&destination->path);
  *destination = (struct destination){0};
}
