/* vmscope export: a profile in another tool's format. */
#include "analysis/export/export.h"

#include "protocol/base/cells.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "viewer/cli/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRESS_PERIOD (100 * MILLISECOND)

/* One line of stderr, written over and over. */
struct progress {
  const char *step;
  int percent;
  uint64_t due;
};

static void show_progress(void *context, const char *step, double done) {
  struct progress *progress = context;
  int percent = (int)(100 * done);
  if (step == progress->step && (percent == progress->percent || clock_now() < progress->due))
    return;
  *progress = (struct progress){step, percent, clock_now() + PROGRESS_PERIOD};
  char share[16] = "";
  if (percent) (void)snprintf(share, sizeof share, " %d%%", percent);
  (void)fprintf(stderr, "\rvmscope: %s...%-*s", step, 32 - (int)strlen(step), share);
}

static void end_progress(const struct progress *progress) {
  if (progress->step) (void)fprintf(stderr, "\r%*s\r", 44, "");
}

static bool is_file(int descriptor) {
  struct stat facts;
  return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
}

/* What cannot be replaced by a file, such as a pipe, is written to as it is. */
static vmscope_status open_target(const char *path, const struct export_format *format,
                                  struct export_target *target) {
  struct stat facts;
  *target = (struct export_target){path, .descriptor = -1};
  if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
    *target = (struct export_target){"standard output", .descriptor = STDOUT_FILENO};
  } else if (stat(path, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISCHR(facts.st_mode))) {
    target->descriptor = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (target->descriptor < 0)
      return error_set(VMSCOPE_SYSTEM, "cannot write %s: %s", path, strerror(errno));
  }
  if (!format->is_text && isatty(target->descriptor))
    return error_set(VMSCOPE_INVALID, "%s is not for a terminal; name a file, as in -o profile%s",
                     format->name, format->extension);
  return VMSCOPE_OK;
}

static void make_query(const struct arguments *arguments, const struct export_format *format,
                       struct buffer *query) {
  buffer_format(query, "%s?", format->name);
  for (size_t i = 0; i < arguments->flag_count; i++) {
    const struct given_flag *given = &arguments->flags[i];
    if (strcmp(given->flag->name, "format") != 0 && strcmp(given->flag->name, "output") != 0)
      query_append(query, given->flag->name, given->value);
  }
}

static vmscope_status write_export(struct reading *reading, const struct export_format *format,
                                   const struct export_target *target, vmscope_rows **rows) {
  struct buffer query = {0};
  make_query(reading->arguments, format, &query);
  const char *text = buffer_string(&query);
  vmscope_status status =
      query.failed ? error_no_memory() : export_write(reading->profile, text, target, rows);
  buffer_free(&query);
  return status;
}

static void say_what_was_written(const vmscope_rows *rows) {
  for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
    double size = cell_number(rows, row, "bytes");
    const char *path = cell_string(rows, row, "path");
    if (size < 1e6)
      terminal_say("wrote %s, %.1f kB", path, size / 1e3);
    else
      terminal_say("wrote %s, %.1f MB", path, size / 1e6);
  }
}

static int export(const struct arguments *arguments) {
  const char *path = arguments_get(arguments, "output"), *name = arguments_get(arguments, "format");
  if (path && !*path) return arguments_reject(arguments, "the name of the output file is empty");
  const struct export_format *format =
      name ? export_format_named(name) : export_format_of_path(path ? path : "");
  if (!format && name) return arguments_reject(arguments, "%s", vmscope_error());
  if (!format)
    return arguments_reject(arguments, "give --format: folded, pprof, callgrind or html");

  struct export_target target;
  struct progress progress = {0};
  struct reading reading = {0};
  vmscope_rows *rows = NULL;
  vmscope_status status = open_target(path, format, &target);
  /* The other end of a pipe may be drawing on the same terminal. */
  if (!status && isatty(STDERR_FILENO) && (target.descriptor < 0 || is_file(target.descriptor))) {
    target.progress = show_progress;
    target.context = &progress;
    show_progress(&progress, "reading", 0);
  }
  if (!status) status = reading_open(&reading, arguments, arguments->operand_count);
  if (!status) status = write_export(&reading, format, &target, &rows);
  end_progress(&progress);
  if (target.descriptor > STDERR_FILENO) close(target.descriptor);
  if (!status && target.progress && target.descriptor < 0) say_what_was_written(rows);
  const char *note;
  for (size_t i = 0; !status && (note = vmscope_rows_note(rows, i)); i++) terminal_say("%s", note);
  vmscope_rows_free(rows);
  return reading_close(&reading, status);
}

static const struct flag flags[] = {
    {"format", "FORMAT",
     "html: one page to open in a browser (.html)\n"
     "pprof: for pprof and profile stores (.pb.gz)\n"
     "folded: for flame graph tools (.folded)\n"
     "callgrind: for KCachegrind (.callgrind), with the\n"
     "generated code beside it in OUT.elf",
     0},
    {"output", "OUT", "the file to write (standard output)", 'o'},
    {"machinery", NULL, "keep the VM's own frames, such as the collector's", 0},
    {0}};

const struct command export_command = {
    .name = "export",
    .operands = "FILE...",
    .summary = "write a web page, or a file for another tool",
    .description =
        "Writes the profile in another format: --format, or else the one that the name OUT\n"
        "suggests. Several files are merged.",
    .flags = flags,
    .filters = reading_filters,
    .run = export};
