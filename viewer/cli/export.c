/* vmscope export: a profile in another tool's format. */
#include "protocol/base/cells.h"
#include "viewer/cli/display.h"
#include "viewer/cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_STEP "vmscope: reading..." /* the primitive shows the later steps */

static bool is_file(int descriptor) {
  struct stat facts;
  return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
}

/* What cannot be replaced by a file, such as a pipe, is opened as a stream. For any other `path`,
 * `descriptor` stays -1. */
static vmscope_status open_stream(const char **path, const vmscope_rows *format, int *descriptor) {
  struct stat facts;
  if (!*path || strcmp(*path, "-") == 0 || strcmp(*path, "/dev/stdout") == 0) {
    *path = "standard output";
    *descriptor = STDOUT_FILENO;
  } else if (stat(*path, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISCHR(facts.st_mode))) {
    *descriptor = open(*path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (*descriptor < 0)
      return error_set(VMSCOPE_SYSTEM, "cannot write %s: %s", *path, strerror(errno));
  }
  if (cell_number(format, 0, "is_text") == 0 && isatty(*descriptor))
    return error_set(VMSCOPE_INVALID, "%s is not for a terminal; name a file, as in -o profile%s",
                     cell_string(format, 0, "name"), cell_string(format, 0, "extension"));
  return VMSCOPE_OK;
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

static vmscope_status write_export(struct display *display, const struct arguments *arguments,
                                   const char *format, const char *path, int descriptor) {
  /* The other end of a pipe may be drawing on the same terminal. */
  bool shows_progress = isatty(STDERR_FILENO) && (descriptor < 0 || is_file(descriptor));
  struct buffer query = {0};
  buffer_format(&query, "%s?", format);
  arguments_pass(arguments, "machinery", "machinery", &query);
  arguments_pass_filters(arguments, &query);
  if (descriptor >= 0) buffer_format(&query, "&descriptor=%d", descriptor);
  if (shows_progress) buffer_format(&query, "&progress=%d", STDERR_FILENO);

  vmscope_rows *files = NULL;
  if (shows_progress) (void)fputs("\r" FIRST_STEP, stderr);
  vmscope_status status = display_open(display, arguments, arguments->operand_count);
  if (!status)
    status = CALL_FOR_ROWS(&files, "export", integer_value(display->profile), buffer_value(&query),
                           string_value(path));
  if (shows_progress) (void)fprintf(stderr, "\r%*s\r", (int)strlen(FIRST_STEP), "");
  if (!status && shows_progress && descriptor < 0) say_what_was_written(files);
  if (!status) terminal_say_notes(files);
  vmscope_rows_free(files);
  buffer_free(&query);
  return status;
}

static int export(const struct arguments *arguments) {
  const char *path = arguments_get(arguments, "output"), *name = arguments_get(arguments, "format");
  if (path && !*path) return arguments_reject(arguments, "the name of the output file is empty");
  vmscope_rows *format;
  vmscope_status status = CALL_FOR_ROWS(&format, "export_format", string_value(name ? name : ""),
                                        string_value(path && !name ? path : ""));
  if (status == VMSCOPE_NOT_FOUND)
    error_describe("give --format: folded, pprof, callgrind or html");
  if (status) return arguments_reject_with_error(arguments);

  struct display display = {0};
  int descriptor = -1;
  status = open_stream(&path, format, &descriptor);
  if (!status)
    status = write_export(&display, arguments, cell_string(format, 0, "name"), path, descriptor);
  if (descriptor > STDERR_FILENO) close(descriptor);
  vmscope_rows_free(format);
  return display_close(&display, status);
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
    SOURCE_PATH_FLAG,
    {0}};

const struct command export_command = {
    .name = "export",
    .operands = "FILE...",
    .summary = "write a web page, or a file for another tool",
    .description =
        "Writes the profile in another format: --format, or else the one that the name OUT\n"
        "suggests. Several files are merged.",
    .flags = flags,
    .filters = display_filters,
    .run = export};
