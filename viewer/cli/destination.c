#include "viewer/cli/destination.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/primitives/analysis.h"
#include "protocol/text/cells.h"
#include "protocol/text/text.h"
#include "viewer/cli/terminal.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXTENSION ".vmscope"

enum { MOST_FILES = 3 }; /* a profile, its export, and that one's companion */

struct finished_file {
  char *path;        /* NULL for none */
  struct stat facts; /* as we left it */
};

struct finished_period {
  struct finished_file files[MOST_FILES];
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

static vmscope_status set_labels(struct builder *builder, const struct arguments *arguments) {
  vmscope_status status = VMSCOPE_OK;
  for (size_t i = 0; !status && i < arguments->flag_count; i++) {
    if (strcmp(arguments->flags[i].flag->name, "label") != 0) continue;
    const char *label = arguments->flags[i].value;
    size_t size = strcspn(label, "=");
    status = builder_set_label(builder, (struct text){label, size}, text_of(label + size + 1));
  }
  return status;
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
  return status ? status : set_labels(destination->builder, options->arguments);
}

/* The rows name the files that were written. */
static vmscope_status export_beside(const char *path, const struct export_format *format,
                                    vmscope_rows **rows) {
  char *copy;
  int64_t profile;
  if (asprintf(&copy, "%.*s%s", (int)stem_size(path), path, format->extension) < 0)
    return error_no_memory();
  vmscope_status status = analysis_open(path, &profile);
  if (!status) {
    status =
        export_write(profile, format->name, &(struct export_target){copy, .descriptor = -1}, rows);
    (void)analysis_close(profile);
  }
  free(copy);
  return status;
}

vmscope_status destination_finish(struct destination *destination) {
  const struct export_format *format = destination->options.format;
  vmscope_rows *rows = NULL;
  vmscope_status status =
      format ? export_beside(destination->path.data, format, &rows) : VMSCOPE_OK;
  vmscope_rows_free(rows);
  return status;
}

/* A failure here loses nothing, so it does not stop the recording. */
static void export_period(struct finished_period *period, const struct export_format *format) {
  vmscope_rows *rows = NULL;
  if (export_beside(period->files[0].path, format, &rows)) {
    terminal_say("%s. The profile itself is whole.", vmscope_error());
    return;
  }
  for (size_t row = 0; row < vmscope_rows_count(rows) && row + 1 < MOST_FILES; row++)
    period->files[row + 1].path = strdup(cell_string(rows, row, "path"));
  vmscope_rows_free(rows);
}

static bool is_as_we_left_it(const struct finished_file *file) {
  struct stat facts;
  return stat(file->path, &facts) == 0 && facts.st_dev == file->facts.st_dev &&
         facts.st_ino == file->facts.st_ino && facts.st_size == file->facts.st_size &&
         memcmp(&facts.st_mtim, &file->facts.st_mtim, sizeof facts.st_mtim) == 0;
}

static void forget_oldest(struct destination *destination, bool remove) {
  struct finished_period *oldest = (struct finished_period *)destination->finished.data;
  for (struct finished_file *file = oldest->files; file < oldest->files + MOST_FILES; file++) {
    if (remove && file->path && is_as_we_left_it(file)) unlink(file->path);
    free(file->path);
  }
  destination->finished.size -= sizeof *oldest;
  memmove(oldest, oldest + 1, destination->finished.size);
}

vmscope_status destination_rotate(struct destination *destination) {
  struct finished_period *period = buffer_extend(&destination->finished, sizeof *period);
  if (period) *period = (struct finished_period){.files[0].path = strdup(destination->path.data)};
  if (!period || !period->files[0].path) return error_no_memory();
  vmscope_status status = name_next(destination);
  if (!status) status = builder_rotate(destination->builder, destination->path.data, false);
  if (!status) status = builder_commit(destination->builder);
  if (status) return status;
  if (destination->options.format) export_period(period, destination->options.format);
  for (struct finished_file *file = period->files; file < period->files + MOST_FILES; file++)
    if (file->path) (void)stat(file->path, &file->facts);
  if (destination->finished.size / sizeof *period >= destination->options.keep)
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
