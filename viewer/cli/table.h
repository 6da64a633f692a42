/* Prints the tables of analysis/text/table.h. A failed write is left in the stream's error flag. */
#ifndef VIEWER_CLI_TABLE_H
#define VIEWER_CLI_TABLE_H

#include "protocol/vmscope.h"
#include "viewer/cli/terminal.h"

/* The title, the headings and the first `limit` rows. */
vmscope_status table_print(const struct terminal *terminal, const vmscope_rows *rows, size_t limit);

/* The title and the first row, a column to a line. */
vmscope_status table_print_record(const struct terminal *terminal, const vmscope_rows *rows);

/* One of the notes that come with rows, wrapped to the terminal. */
vmscope_status table_print_note(const struct terminal *terminal, const char *note);

#endif
