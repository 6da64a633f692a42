/* What an output stream can show, and the command's own words, which go to stderr. */
#ifndef VIEWER_CLI_TERMINAL_H
#define VIEWER_CLI_TERMINAL_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

struct terminal {
  FILE *stream;
  size_t width; /* in columns; 0 if it is no terminal, and nothing is cut */
  bool colour;
  bool unicode; /* the user's locale has the characters for bars */
};

/* Call it first: keeps the files that we open from becoming stdin, stdout or stderr. */
void terminal_set_up(void);

struct terminal terminal_of(FILE *stream);

/* One line on stderr, after "vmscope: ". Its text is made visible, so it may hold users' text. */
void terminal_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void terminal_say_list(const char *format, va_list values) __attribute__((format(printf, 1, 0)));

#endif
