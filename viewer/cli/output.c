#include "viewer/cli/output.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "viewer/cli/text.h"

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

static void name_next_in_series(struct output *output) {
  const char *path = output->options.path;
  time_t now = (time_t)(clock_read(CLOCK_REALTIME) / SECOND);
  output->stamp = now > output->stamp ? now : output->stamp + 1;
  for (;; output->stamp++) {
    char stamp[32];
    struct tm parts;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&output->stamp, &parts));
    buffer_reset(&output->path);
    buffer_format(&output->path, "%.*s.%s" EXTENSION, (int)stem_size(path), path, stamp);
    if (access(buffer_string(&output->path), F_OK) != 0) return;
  }
}

static vmscope_status name_next(struct output *output) {
  if (output->options.period)
    name_next_in_series(output);
  else
    buffer_add_string(&output->path, output->options.path);
  output->due = output->options.period ? clock_now() + output->options.period : UINT64_MAX;
  buffer_string(&output->path);
  return output->path.failed ? error_no_memory() : VMSCOPE_OK;
}

vmscope_status output_open(struct output *output, const struct output_options *options) {
  output->options = *options;
  vmscope_status status = name_next(output);
  if (status) return status;
  status = builder_create(output->path.data, options->overwrite, &output->builder);
  struct stat facts;
  if (status == VMSCOPE_INVALID && stat(output->path.data, &facts) == 0 && S_ISREG(facts.st_mode))
    error_describe("%s; choose another name with -o, or give --force", vmscope_error());
  return status;
}

static bool is_as_we_left_it(const struct finished_file *file) {
  struct stat facts;
  return stat(file->path, &facts) == 0 && facts.st_dev == file->facts.st_dev &&
         facts.st_ino == file->facts.st_ino && facts.st_size == file->facts.st_size &&
         memcmp(&facts.st_mtim, &file->facts.st_mtim, sizeof facts.st_mtim) == 0;
}

static void forget_oldest(struct output *output, bool remove) {
  struct finished_file *oldest = (struct finished_file *)output->finished.data;
  if (remove && is_as_we_left_it(oldest)) unlink(oldest->path);
  free(oldest->path);
  output->finished.size -= sizeof *oldest;
  memmove(oldest, oldest + 1, output->finished.size);
}

vmscope_status output_rotate(struct output *output) {
  struct finished_file *file = buffer_extend(&output->finished, sizeof *file);
  if (file) file->path = strdup(output->path.data);
  if (!file || !file->path) return error_no_memory();
  vmscope_status status = name_next(output);
  if (!status) status = builder_rotate(output->builder, output->path.data, false);
  if (!status) status = builder_commit(output->builder);
  if (status) return status;
  (void)stat(file->path, &file->facts);
  if (output->finished.size / sizeof *file >= output->options.keep)
    forget_oldest(output, output->options.keep > 0);
  return VMSCOPE_OK;
}

void output_add_words(const struct output *output, struct buffer *words) {
  const char *path = output->options.path;
  char *start = strndup(path, output->options.period ? stem_size(path) : strlen(path));
  if (path[0] == '-') buffer_add_string(words, "./");
  text_add_quoted(words, start ? start : path);
  if (output->options.period) buffer_add_string(words, ".*Z" EXTENSION);
  free(start);
}

void output_close(struct output *output) {
  if (output->builder) builder_destroy(output->builder);
  while (output->finished.size) forget_oldest(output, false);
  buffer_free(&output->finished);
  buffer_free(&output->path);
  *output = (struct output){0};
}
