#include "viewer/cli/terminal.h"

#include "protocol/base/cells.h"
#include "protocol/base/json.h"
#include "viewer/cli/call.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 80 };

/* Fills a closed one with /dev/null, read-only so that writes still fail, and close-on-exec so that
 * a program that we start finds it closed. */
void terminal_set_up(void) {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
    if (fcntl(descriptor, F_GETFD) < 0) (void)open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static bool locale_is_utf8(void) {
  const char *locale = variable("LC_ALL");
  if (!locale) locale = variable("LC_CTYPE");
  if (!locale) locale = variable("LANG");
  return locale && (strcasestr(locale, "utf-8") || strcasestr(locale, "utf8"));
}

void terminal_add_options(struct buffer *options) {
  buffer_format(options, "unicode=%d", locale_is_utf8());
  struct winsize size;
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return;
  const char *kind = variable("TERM");
  buffer_format(options, "&width=%d&colour=%d", size.ws_col ? size.ws_col : USUAL_WIDTH,
                !variable("NO_COLOR") && !(kind && strcmp(kind, "dumb") == 0));
}

void terminal_print_lines(const vmscope_rows *lines) {
  for (size_t row = 0; row < vmscope_rows_count(lines); row++)
    puts(cell_string(lines, row, "line"));
}

vmscope_status terminal_print(const vmscope_rows *rows, const char *options) {
  struct buffer all = {0};
  vmscope_rows *lines;
  terminal_add_options(&all);
  buffer_format(&all, "&%s", options);
  vmscope_status status = CALL_FOR_ROWS(&lines, "render", rows_value(rows), buffer_value(&all));
  if (!status) terminal_print_lines(lines);
  vmscope_rows_free(lines);
  buffer_free(&all);
  return status;
}

void terminal_say(const char *format, ...) {
  va_list values;
  va_start(values, format);
  char *message;
  struct buffer line = {0};
  if (vasprintf(&message, format, values) >= 0) {
    text_add_visible(&line, text_of(message));
    free(message);
  }
  va_end(values);
  (void)fflush(stdout);
  (void)fprintf(stderr, "vmscope: %s\n", line.size ? buffer_string(&line) : "out of memory");
  buffer_free(&line);
}

void terminal_say_notes(const vmscope_rows *rows) {
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(rows, i)); i++) terminal_say("%s", note);
}

/* ---- JSON ---- */

/* Jansson leaves DEL as it is. */
static int write_out(const char *bytes, size_t size, void *unused) {
  (void)unused;
  for (size_t i = 0; i < size; i++)
    (void)(bytes[i] == 0x7f ? fputs("\\u007F", stdout) : putchar_unlocked(bytes[i]));
  return 0;
}

static vmscope_status print_row(const vmscope_rows *rows, size_t row, size_t layout) {
  json_t *object = json_of_row(rows, row);
  bool failed = !object || json_dump_callback(object, write_out, NULL, layout | JSON_STYLE) != 0;
  json_decref(object);
  return failed ? error_no_memory() : VMSCOPE_OK;
}

vmscope_status terminal_print_json(const vmscope_rows *rows, const char *kind) {
  size_t printed = 0;
  putchar('[');
  for (size_t row = 0; row < vmscope_rows_count(rows) && !ferror(stdout); row++) {
    if (kind && !cell_is(rows, row, "kind", kind)) continue;
    (void)fputs(printed++ ? ",\n" : "\n", stdout);
    vmscope_status status = print_row(rows, row, 0);
    if (status) return status;
  }
  puts(printed ? "\n]" : "]");
  return VMSCOPE_OK;
}

vmscope_status terminal_print_json_record(const vmscope_rows *rows) {
  vmscope_status status = print_row(rows, 0, JSON_INDENT(2));
  putchar('\n');
  return status;
}
