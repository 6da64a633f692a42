/* Reading rows by the names of their columns. A column that is not there holds nothing. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>
#include <string.h>

static inline vmscope_value cell_value(const vmscope_rows *rows, size_t row, const char *name) {
  const char *found;
  for (size_t column = 0; (found = vmscope_rows_column_name(rows, column)); column++)
    if (strcmp(found, name) == 0) return vmscope_rows_value(rows, row, column);
  return (vmscope_value){0};
}

/* NULL unless the cell holds a string. */
static inline const char *cell_string(const vmscope_rows *rows, size_t row, const char *name) {
  vmscope_value value = cell_value(rows, row, name);
  return value.type == VMSCOPE_STRING ? value.as.data : NULL;
}

static inline bool cell_is(const vmscope_rows *rows, size_t row, const char *name,
                           const char *string) {
  const char *found = cell_string(rows, row, name);
  return found && strcmp(found, string) == 0;
}

/* 0 unless the cell holds a number. */
static inline double cell_number(const vmscope_rows *rows, size_t row, const char *name) {
  vmscope_value value = cell_value(rows, row, name);
  if (value.type == VMSCOPE_INTEGER) return (double)value.as.integer;
  return value.type == VMSCOPE_DOUBLE ? value.as.real : 0;
}
