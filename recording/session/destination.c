#include "recording/session/destination.h"

#include "analysis/profile/output.h"
#include "analysis/symbols/downloads.h"
#include "protocol/base/cells.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXTENSION ".vmscope"
#define SERIES_PATTERN ".*Z" EXTENSION
#define RETRY_DELAY SECOND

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

/* Appends the path of the next file to the empty `name`. */
static vmscope_status name_next(struct destination *destination, struct buffer *name) {
  const char *path = destination->options->output;
  time_t now = (time_t)(clock_read(CLOCK_REALTIME) / SECOND);
  if (!destination->period) buffer_add_string(name, path);
  for (bool is_taken = destination->period; is_taken;) {
    char stamp[32];
    struct tm parts;
    destination->stamp = now > destination->stamp ? now : destination->stamp + 1;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&destination->stamp, &parts));
    buffer_reset(name);
    buffer_format(name, "%.*s.%s" EXTENSION, (int)stem_size(path), path, stamp);
    is_taken = access(buffer_string(name), F_OK) == 0;
  }
  buffer_string(name);
  return name->failed ? error_no_memory() : VMSCOPE_OK;
}

/* Two runs would mix their files under one pattern, and a report of it would merge them. */
static vmscope_status claim_series(struct destination *destination) {
  const char *path = destination->options->output;
  char *pattern = NULL;
  if (asprintf(&pattern, "%.*s" SERIES_PATTERN, (int)stem_size(path), path) < 0)
    return error_no_memory();
  const char *slash = strrchr(pattern, '/');
  char *folder = slash ? strndup(pattern, (size_t)(slash + 1 - pattern)) : strdup(".");
  vmscope_status status = folder ? claim_take(AT_FDCWD, folder, slash ? slash + 1 : pattern,
                                              CLAIM_RECORDING, pattern, &destination->series_claim)
                                 : error_no_memory();
  free(folder);
  free(pattern);
  return status;
}

static void name_export(const char *path, const struct export_format *format, struct buffer *name) {
  buffer_format(name, "%.*s%s", (int)stem_size(path), path, format->extension);
}

static vmscope_status check_writable(struct buffer *name) {
  struct output *output = NULL;
  const char *path = buffer_string(name);
  vmscope_status status =
      name->failed ? error_no_memory() : output_create(path, OUTPUT_PRIVATE_EXPORT, &output);
  output_destroy(output);
  return status;
}

/* An export that cannot be written should fail before the recording, and not after. */
static vmscope_status check_export(const char *path, const struct export_format *format) {
  struct buffer name = {0};
  name_export(path, format, &name);
  vmscope_status status = check_writable(&name);
  if (!status && format->companion) {
    buffer_add_string(&name, format->companion);
    status = check_writable(&name);
  }
  buffer_free(&name);
  return status;
}

static vmscope_status set_labels(struct builder *builder, const char *const *labels) {
  vmscope_status status = VMSCOPE_OK;
  for (; !status && *labels; labels++) {
    size_t size = strcspn(*labels, "=");
    status = builder_set_label(builder, (struct text){*labels, size}, text_of(*labels + size + 1));
  }
  return status;
}

/* The session has blocked the signals that end it, and no longer reads them. */
static bool is_patient(void *context) {
  struct destination *destination = context;
  if (!destination->waiting_since) destination->waiting_since = clock_now();
  if (!destination->has_told_of_waiting && clock_now() > destination->waiting_since + SECOND / 4) {
    destination->has_told_of_waiting = true;
    destination->options->say(
        "waiting for debuginfod. To finish without it, press Ctrl-C or run: kill %d", getpid());
  }
  sigset_t pending;
  return sigpending(&pending) != 0 ||
         !(sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

vmscope_status destination_open(struct destination *destination,
                                const struct session_options *options,
                                const struct export_format *format) {
  uint64_t period = (uint64_t)(options->rotate * SECOND);
  *destination = (struct destination){options,
                                      format,
                                      period,
                                      .due = clock_now() + period,
                                      .series_claim = -1,
                                      .retry_delay = RETRY_DELAY};
  vmscope_status status = period ? claim_series(destination) : VMSCOPE_OK;
  if (!status) status = name_next(destination, &destination->path);
  if (!status && options->debuginfod)
    status = downloads_create(is_patient, destination, &destination->downloads);
  if (status) return status;
  status = builder_create(destination->path.data, options->force, &destination->builder);
  struct stat facts;
  if (status == VMSCOPE_INVALID && stat(destination->path.data, &facts) == 0 &&
      S_ISREG(facts.st_mode))
    error_describe("%s; choose another name with -o, or give --force", vmscope_error());
  if (!status && format) status = check_export(destination->path.data, format);
  if (!status) builder_set_source_path(destination->builder, options->source_path);
  if (!status) builder_set_downloads(destination->builder, destination->downloads);
  if (!status && period) builder_outlive_files(destination->builder);
  return status ? status : set_labels(destination->builder, options->labels);
}

/* The rows name the files that were written. */
static vmscope_status export_beside(const char *path, const struct export_format *format,
                                    vmscope_rows **rows) {
  struct buffer name = {0};
  int64_t profile;
  name_export(path, format, &name);
  const char *copy = buffer_string(&name);
  vmscope_status status = name.failed ? error_no_memory() : analysis_open(path, &profile);
  if (!status) {
    status = analysis_export(profile, format->name, copy, rows);
    (void)analysis_close(profile);
  }
  buffer_free(&name);
  return status;
}

/* A failure here loses nothing, so it does not stop the recording. */
static void export_period(const struct destination *destination, struct finished_period *period) {
  vmscope_rows *rows = NULL;
  if (export_beside(period->files[0].path, destination->format, &rows)) {
    destination->options->say("%s. The profile itself is whole.", vmscope_error());
    return;
  }
  for (size_t row = 0; row < vmscope_rows_count(rows) && row + 1 < MOST_FILES; row++)
    period->files[row + 1].path = strdup(cell_string(rows, row, "path"));
  vmscope_rows_free(rows);
}

static bool is_unchanged(const struct finished_file *file) {
  struct stat facts;
  return stat(file->path, &facts) == 0 && facts.st_dev == file->facts.st_dev &&
         facts.st_ino == file->facts.st_ino && facts.st_size == file->facts.st_size &&
         memcmp(&facts.st_mtim, &file->facts.st_mtim, sizeof facts.st_mtim) == 0;
}

static void remove_file(const struct destination *destination, const char *path) {
  if (output_is_read_only(AT_FDCWD, path))
    destination->options->say("%s is read-only, so --keep does not remove it", path);
  else if (unlink(path) != 0)
    destination->options->say("cannot remove %s: %s", path, strerror(errno));
}

static void forget_oldest(struct destination *destination, bool remove) {
  struct finished_period *oldest = (struct finished_period *)destination->finished.data;
  for (struct finished_file *file = oldest->files; file < oldest->files + MOST_FILES; file++) {
    if (remove && file->path && is_unchanged(file)) remove_file(destination, file->path);
    free(file->path);
  }
  destination->finished.size -= sizeof *oldest;
  memmove(oldest, oldest + 1, destination->finished.size);
}

static bool is_profile(const char *path) {
  int64_t profile;
  return !analysis_open(path, &profile) && !analysis_close(profile);
}

/* Exports the file that has ended, and lists it for removal. */
static vmscope_status add_finished_file(struct destination *destination) {
  struct finished_period *period = buffer_extend(&destination->finished, sizeof *period);
  if (period) *period = (struct finished_period){.files[0].path = strdup(destination->path.data)};
  if (!period || !period->files[0].path) return error_no_memory();
  if (destination->format) export_period(destination, period);
  for (struct finished_file *file = period->files; file < period->files + MOST_FILES; file++)
    if (file->path) (void)stat(file->path, &file->facts);
  return VMSCOPE_OK;
}

/* Tells the user if the present file has failed, and plans the next. The delay doubles, so that a
 * disk that fills up again and again does not make --keep remove a file every second. */
static void check_for_failure(struct destination *destination) {
  if (destination->has_failed || !builder_file_status(destination->builder)) return;
  destination->has_failed = true;
  buffer_reset(&destination->reported_error);
  buffer_add_string(&destination->reported_error, vmscope_error());
  destination->options->say("%s. Recording goes on in a new file as soon as one can be written.",
                            vmscope_error());
  uint64_t retry = clock_now() + destination->retry_delay;
  if (retry < destination->due) destination->due = retry;
  if (destination->retry_delay < destination->period) destination->retry_delay *= 2;
}

static void describe_loss(struct destination *destination, const char *cause, struct buffer *text) {
  struct unwritten lost = builder_unwritten(destination->builder);
  time_t from = (time_t)((clock_read(CLOCK_REALTIME) - (clock_now() - lost.from)) / SECOND);
  char date[32] = "";
  struct tm parts;
  if (gmtime_r(&from, &parts)) (void)strftime(date, sizeof date, "%F %T UTC", &parts);
  text_add_count(text, (int64_t)lost.samples);
  buffer_format(text, " sample%s, of %.1f s from %s on, %s lost (%s)", lost.samples == 1 ? "" : "s",
                (double)(lost.until - lost.from) / SECOND, date, lost.samples == 1 ? "was" : "were",
                cause);
}

/* Commits the file that the builder has just begun, with a note on the gap before it. */
static vmscope_status begin_file(struct destination *destination, const char *path) {
  struct builder *builder = destination->builder;
  struct buffer loss = {0};
  vmscope_status status = VMSCOPE_OK;
  if (builder_unwritten(builder).samples) {
    describe_loss(destination,
                  destination->has_failed ? buffer_string(&destination->reported_error)
                                          : "the file before could not be finished",
                  &loss);
    buffer_add_string(&loss, ".");
    status = builder_note_file(builder, path, buffer_string(&loss));
  }
  if (!status) status = builder_commit(builder);
  if (!status && !builder_file_status(builder)) {
    if (loss.size || destination->reported_error.size)
      destination->options->say("recording goes on in %s. %s", path,
                                loss.size ? loss.data : "No sample was lost.");
    if (!destination->has_failed) destination->retry_delay = RETRY_DELAY;
    destination->has_failed = false;
    destination->due = clock_now() + destination->period;
    buffer_reset(&destination->reported_error);
  }
  buffer_free(&loss);
  return status;
}

static void remove_surplus(struct destination *destination) {
  size_t keep = (size_t)destination->options->keep, room = keep ? keep - 1 : 0;
  while (destination->finished.size / sizeof(struct finished_period) > room)
    forget_oldest(destination, keep > 0);
}

/* Until a next file is on the disk no earlier one is removed, and we try again every second. */
static vmscope_status rotate(struct destination *destination, bool *has_rotated) {
  struct buffer next = {0};
  vmscope_status status = builder_commit(destination->builder);
  check_for_failure(destination);
  destination->due = clock_now() + RETRY_DELAY;
  if (!status) status = name_next(destination, &next);
  if (!status) status = builder_rotate(destination->builder, next.data, false);
  if (status) {
    buffer_free(&next);
    if (status == VMSCOPE_NO_MEMORY) return status;
    if (!destination->reported_error.size && !builder_file_status(destination->builder)) {
      buffer_add_string(&destination->reported_error, vmscope_error());
      destination->options->say("%s. Recording stays in %s until a new file can be written.",
                                vmscope_error(), destination->path.data);
    }
    return VMSCOPE_OK;
  }
  *has_rotated = true;
  /* A file that failed may never have reached the disk, or another may have taken its name. */
  bool is_ours = !destination->has_failed || is_profile(destination->path.data);
  status = begin_file(destination, next.data);
  if (!status && is_ours) status = add_finished_file(destination);
  buffer_free(&destination->path);
  destination->path = next;
  if (!status && !builder_file_status(destination->builder)) remove_surplus(destination);
  return status;
}

vmscope_status destination_advance(struct destination *destination, bool is_ending,
                                   bool *has_rotated) {
  *has_rotated = false;
  if (!destination->period) return VMSCOPE_OK;
  check_for_failure(destination);
  bool is_due = is_ending ? destination->has_failed : clock_now() >= destination->due;
  return is_due ? rotate(destination, has_rotated) : VMSCOPE_OK;
}

vmscope_status destination_finish(struct destination *destination, vmscope_status status) {
  if (!status && destination->format) {
    vmscope_rows *rows = NULL;
    status = export_beside(destination->path.data, destination->format, &rows);
    vmscope_rows_free(rows);
  } else if (status && destination->period && builder_unwritten(destination->builder).samples &&
             builder_file_status(destination->builder)) {
    struct buffer text = {0};
    describe_loss(destination, vmscope_error(), &text);
    error_describe("the last %s", buffer_string(&text));
    buffer_free(&text);
  }
  return status;
}

void destination_summarize(const struct destination *destination, double expected_cpu) {
  const char *path = destination->options->output;
  char *start = strndup(path, destination->period ? stem_size(path) : strlen(path));
  struct buffer words = {0};
  if (path[0] == '-') buffer_add_string(&words, "./");
  text_add_quoted(&words, start ? start : path);
  if (destination->period) buffer_add_string(&words, SERIES_PATTERN);
  destination->options->summarize(&(struct session_summary){
      destination->path.data, buffer_string(&words), destination->period != 0, expected_cpu});
  buffer_free(&words);
  free(start);
}

void destination_close(struct destination *destination) {
  if (destination->builder) builder_destroy(destination->builder);
  downloads_destroy(destination->downloads);
  while (destination->finished.size) forget_oldest(destination, false);
  buffer_free(&destination->finished);
  buffer_free(&destination->path);
  buffer_free(&destination->reported_error);
  if (destination->period) claim_release(destination->series_claim);
  *destination = (struct destination){0};
}
