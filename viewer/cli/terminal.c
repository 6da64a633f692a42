#include "viewer/cli/terminal.h"

#include "protocol/base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 80 };

/* The stand-ins cannot be written, and a program that we start finds the numbers closed again. */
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

struct terminal terminal_of(FILE *stream) {
  struct terminal terminal = {.stream = stream, .unicode = locale_is_utf8()};
  struct winsize size;
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0) return terminal;
  const char *kind = variable("TERM");
  terminal.width = size.ws_col ? size.ws_col : USUAL_WIDTH;
  terminal.colour = !variable("NO_COLOR") && !(kind && strcmp(kind, "dumb") == 0);
  return terminal;
}

void terminal_say_list(const char *format, va_list values) {
  char *message;
  struct buffer line = {0};
  if (vasprintf(&message, format, values) >= 0) {
    text_add_visible(&line, text_of(message));
    free(message);
  }
  (void)fflush(stdout);
  (void)fprintf(stderr, "vmscope: %s\n", line.size ? buffer_string(&line) : "out of memory");
  buffer_free(&line);
}

void terminal_say(const char *format, ...) {
  va_list values;
  va_start(values, format);
  terminal_say_list(format, values);
  va_end(values);
}
