/* Rows as JSON on stdout: an object for each row, with every column, hidden ones too. What is not
 * known is null, bytes are a string of hex digits, and invalid UTF-8 becomes U+FFFD. */
#ifndef VIEWER_CLI_JSON_H
#define VIEWER_CLI_JSON_H

#include "protocol/vmscope.h"

/* An array, a row to a line. With a `kind`, only the rows of a listing that are of that kind. */
vmscope_status json_print_rows(const vmscope_rows *rows, const char *kind);

/* The first row alone, a key to a line. */
vmscope_status json_print_record(const vmscope_rows *rows);

#endif
