/* Rows as lines for a person. The styles of the columns alone decide what a table looks like, so
 * this knows no view. What is appended to `out` is valid UTF-8, and each line ends in a newline. */
#ifndef ANALYSIS_TEXT_TABLE_H
#define ANALYSIS_TEXT_TABLE_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

struct table_format {
  size_t width;        /* in columns; with 0, nothing is cut */
  size_t first, limit; /* the rows to show */
  const char *more;    /* what to say if other rows follow those, or NULL */
  bool colour, unicode, numbered, untitled;
  bool ascii; /* spell out the characters that are not ASCII */
};

/* A listing is source or machine code: its rows are read in order, and not from the top few. */
bool table_is_listing(const vmscope_rows *rows);

/* The title, the headings and the rows. */
vmscope_status table_add(struct buffer *out, const vmscope_rows *rows,
                         const struct table_format *format);

/* The title and one row, a column to a line. */
vmscope_status table_add_record(struct buffer *out, const vmscope_rows *rows,
                                const struct table_format *format);

/* One of the notes that come with rows, wrapped. */
vmscope_status table_add_note(struct buffer *out, const char *note,
                              const struct table_format *format);

/* For a viewer that does its own layout: the columns that table_add would show, as visible strings,
 * with the headings in the first row. */
vmscope_status table_cells(const vmscope_rows *rows, const struct table_format *format,
                           vmscope_rows **result);

/* For a viewer that scrolls: the headings and exactly one `line` for each row that is shown, with
 * the whole text of the cells that were `cut`. The columns are sized for all the rows. */
vmscope_status table_screen(const vmscope_rows *rows, const struct table_format *format,
                            vmscope_rows **result);

/* The first cell of each row as a `line`, cut to fit, and the `width` that it takes. */
vmscope_status table_lines(const vmscope_rows *rows, const struct table_format *format,
                           vmscope_rows **result);

#endif
