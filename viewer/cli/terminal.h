/* The command's output: tables go to stdout, and its own messages to stderr. A failed write is left
 * in the stream's error flag. */
#ifndef VIEWER_CLI_TERMINAL_H
#define VIEWER_CLI_TERMINAL_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <stdio.h>

/* Call it first: keeps the files that we open from becoming stdin, stdout or stderr. */
void terminal_set_up(void);

/* Appends the options of `render` that suit stdout: its width, colours and characters. */
void terminal_add_options(struct buffer *options);

/* Prints a result of `render`. */
void terminal_print_lines(const vmscope_rows *lines);

/* Renders and prints `rows`. `options` of `render` override those that suit stdout. */
vmscope_status terminal_print(const vmscope_rows *rows, const char *options);

/* One line on stderr, after "vmscope: ". Its text is made visible, so it may hold users' text. */
void terminal_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says each note of `rows`. */
void terminal_say_notes(const vmscope_rows *rows);

#endif
