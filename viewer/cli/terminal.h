/* The command's output: tables and JSON go to stdout, and its own messages to stderr. A failed
 * write is left in the stream's error flag. */
#pragma once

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

/* JSON has an object for each row, with every column, hidden ones too. What is not known is null,
 * bytes are a string of hex digits, and invalid UTF-8 becomes U+FFFD.
 *
 * The first prints an array, a row to a line; with a `kind`, only the rows of a listing that are of
 * that kind. The second prints the first row alone, a key to a line. */
vmscope_status terminal_print_json(const vmscope_rows *rows, const char *kind);
vmscope_status terminal_print_json_record(const vmscope_rows *rows);

/* One line on stderr, after "vmscope: ". Its text is made visible, so it may hold users' text. */
void terminal_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says each note of `rows`. */
void terminal_say_notes(const vmscope_rows *rows);
