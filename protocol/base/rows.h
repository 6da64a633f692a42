/* Builds the tables that primitives return; vmscope.h has the reading side.
 *
 * Create the rows, add cells from left to right, and hand them over with rows_finish. Running out
 * of memory is remembered and reported there, and every function accepts the NULL of a failed
 * rows_create, so the code between needs no checks. Strings are copied. */
#pragma once

#include "protocol/base/cursor.h"
#include "protocol/vmscope.h"

/* `style` tells a viewer how to show the column: see docs/views.md. Both strings are static. */
struct column {
  const char *name, *style;
};

/* `columns` is copied. */
vmscope_rows *rows_create(const struct column *columns, size_t count);
#define ROWS_CREATE(columns) rows_create(columns, sizeof(columns) / sizeof *(columns))

void rows_set_title(vmscope_rows *rows, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A sentence that a viewer must show with the table: a loss, a caveat, what is not known. */
void rows_add_note(vmscope_rows *rows, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool rows_has_note(const vmscope_rows *rows, const char *note);

void rows_add_nothing(vmscope_rows *rows);
void rows_add_integer(vmscope_rows *rows, int64_t value);
void rows_add_double(vmscope_rows *rows, double value);
void rows_add_string(vmscope_rows *rows, const char *value); /* NULL adds nothing-known */
void rows_add_text(vmscope_rows *rows, struct text value);
void rows_add_bytes(vmscope_rows *rows, const void *bytes, size_t size);
void rows_add_format(vmscope_rows *rows, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Passes the rows to `result`, or frees them and fails. */
vmscope_status rows_finish(vmscope_rows *rows, vmscope_rows **result);
