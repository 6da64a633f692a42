#include "protocol/base/rows.h"

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct vmscope_rows {
  /* The analysis library has a C library, and so a heap, of its own: the maker frees. */
  void (*destroy)(vmscope_rows *rows);
  struct buffer cells;   /* vmscope_value, row by row; text is an offset into `strings` */
  struct buffer notes;   /* size_t offsets into `strings` */
  struct buffer strings; /* each ends in NUL; the first is empty */
  size_t title;          /* an offset into `strings` */
  size_t column_count;
  struct column columns[];
};

static void destroy(vmscope_rows *rows) {
  buffer_free(&rows->cells);
  buffer_free(&rows->notes);
  buffer_free(&rows->strings);
  free(rows);
}

vmscope_rows *rows_create(const struct column *columns, size_t count) {
  vmscope_rows *rows = calloc(1, sizeof *rows + count * sizeof *columns);
  if (!rows) return NULL;
  rows->destroy = destroy;
  rows->column_count = count;
  memcpy(rows->columns, columns, count * sizeof *columns);
  buffer_add(&rows->strings, "", 1);
  return rows;
}

static size_t keep(vmscope_rows *rows, const void *bytes, size_t size) {
  size_t offset = rows->strings.size;
  buffer_add(&rows->strings, bytes, size);
  buffer_add(&rows->strings, "", 1);
  return offset;
}

__attribute__((format(printf, 2, 0))) static size_t
keep_formatted(vmscope_rows *rows, const char *format, va_list arguments) {
  char *text;
  int size = vasprintf(&text, format, arguments);
  if (size < 0) {
    rows->strings.failed = true;
    return 0;
  }
  size_t offset = keep(rows, text, (size_t)size);
  free(text);
  return offset;
}

void rows_set_title(vmscope_rows *rows, const char *format, ...) {
  if (!rows) return;
  va_list arguments;
  va_start(arguments, format);
  rows->title = keep_formatted(rows, format, arguments);
  va_end(arguments);
}

void rows_add_note(vmscope_rows *rows, const char *format, ...) {
  if (!rows) return;
  va_list arguments;
  va_start(arguments, format);
  size_t offset = keep_formatted(rows, format, arguments);
  va_end(arguments);
  buffer_add(&rows->notes, &offset, sizeof offset);
}

bool rows_has_note(const vmscope_rows *rows, const char *note) {
  const char *found;
  for (size_t i = 0; rows && !rows->strings.failed && (found = vmscope_rows_note(rows, i)); i++)
    if (strcmp(found, note) == 0) return true;
  return false;
}

static void add(vmscope_rows *rows, vmscope_value value) {
  if (rows) buffer_add(&rows->cells, &value, sizeof value);
}

static void add_kept(vmscope_rows *rows, vmscope_type type, size_t offset) {
  add(rows, (vmscope_value){type, rows->strings.size - offset - 1, {.integer = (int64_t)offset}});
}

void rows_add_nothing(vmscope_rows *rows) { add(rows, (vmscope_value){0}); }

void rows_add_integer(vmscope_rows *rows, int64_t value) {
  add(rows, (vmscope_value){VMSCOPE_INTEGER, 0, {.integer = value}});
}

void rows_add_double(vmscope_rows *rows, double value) {
  add(rows, (vmscope_value){VMSCOPE_DOUBLE, 0, {.real = value}});
}

void rows_add_text(vmscope_rows *rows, struct text value) {
  if (rows) add_kept(rows, VMSCOPE_STRING, keep(rows, value.data, value.size));
}

void rows_add_string(vmscope_rows *rows, const char *value) {
  if (value)
    rows_add_text(rows, text_of(value));
  else
    rows_add_nothing(rows);
}

void rows_add_bytes(vmscope_rows *rows, const void *bytes, size_t size) {
  if (rows) add_kept(rows, VMSCOPE_BYTES, keep(rows, bytes, size));
}

void rows_add_format(vmscope_rows *rows, const char *format, ...) {
  if (!rows) return;
  va_list arguments;
  va_start(arguments, format);
  add_kept(rows, VMSCOPE_STRING, keep_formatted(rows, format, arguments));
  va_end(arguments);
}

vmscope_status rows_finish(vmscope_rows *rows, vmscope_rows **result) {
  if (!rows || rows->cells.failed || rows->notes.failed || rows->strings.failed) {
    vmscope_rows_free(rows);
    return error_no_memory();
  }
  *result = rows;
  return VMSCOPE_OK;
}

size_t vmscope_rows_count(const vmscope_rows *rows) {
  return rows->cells.size / sizeof(vmscope_value) / rows->column_count;
}

vmscope_value vmscope_rows_value(const vmscope_rows *rows, size_t row, size_t column) {
  if (row >= vmscope_rows_count(rows) || column >= rows->column_count) return (vmscope_value){0};
  vmscope_value value = ((vmscope_value *)rows->cells.data)[row * rows->column_count + column];
  if (value.type == VMSCOPE_STRING || value.type == VMSCOPE_BYTES)
    value.as.data = rows->strings.data + value.as.integer;
  return value;
}

const char *vmscope_rows_column_name(const vmscope_rows *rows, size_t column) {
  return column < rows->column_count ? rows->columns[column].name : NULL;
}

const char *vmscope_rows_column_style(const vmscope_rows *rows, size_t column) {
  return column < rows->column_count ? rows->columns[column].style : NULL;
}

const char *vmscope_rows_title(const vmscope_rows *rows) {
  return rows->strings.data + rows->title;
}

const char *vmscope_rows_note(const vmscope_rows *rows, size_t index) {
  if (index >= rows->notes.size / sizeof(size_t)) return NULL;
  return rows->strings.data + ((size_t *)rows->notes.data)[index];
}

void vmscope_rows_free(vmscope_rows *rows) {
  if (rows) rows->destroy(rows);
}
