#include "viewer/cli/json.h"

#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

static json_t *convert_text(vmscope_value value) {
  struct buffer text = {0};
  (value.type == VMSCOPE_BYTES ? text_add_hex
                               : text_add_valid)(&text, (struct text){value.as.data, value.size});
  json_t *string = text.failed ? NULL : json_stringn(text_in(&text).data, text.size);
  buffer_free(&text);
  return string;
}

static json_t *convert(vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: return json_integer(value.as.integer);
  case VMSCOPE_DOUBLE: return isfinite(value.as.real) ? json_real(value.as.real) : json_null();
  case VMSCOPE_STRING:
  case VMSCOPE_BYTES: return convert_text(value);
  default: return json_null();
  }
}

/* Escaping all but ASCII keeps C1 controls and reordering marks off the terminal. Jansson leaves
 * DEL as it is. */
static int write_out(const char *bytes, size_t size, void *unused) {
  (void)unused;
  for (size_t i = 0; i < size; i++)
    (void)(bytes[i] == 0x7f ? fputs("\\u007F", stdout) : putchar_unlocked(bytes[i]));
  return 0;
}

static vmscope_status print_row(const vmscope_rows *rows, size_t row, size_t layout) {
  json_t *object = json_object();
  bool failed = !object;
  const char *name;
  for (size_t column = 0; !failed && (name = vmscope_rows_column_name(rows, column)); column++)
    failed = json_object_set_new(object, name, convert(vmscope_rows_value(rows, row, column))) != 0;
  failed = failed || json_dump_callback(object, write_out, NULL,
                                        layout | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) != 0;
  json_decref(object);
  return failed ? error_no_memory() : VMSCOPE_OK;
}

vmscope_status json_print_rows(const vmscope_rows *rows, const char *kind) {
  size_t printed = 0;
  putchar('[');
  for (size_t row = 0; row < vmscope_rows_count(rows) && !ferror(stdout); row++) {
    if (kind && !cell_is(rows, row, "kind", kind)) continue;
    (void)fputs(printed++ ? ",\n" : "\n", stdout);
    vmscope_status status = print_row(rows, row, 0);
    if (status) return status;
  }
  puts(printed ? "\n]" : "]");
  return VMSCOPE_OK;
}

vmscope_status json_print_record(const vmscope_rows *rows) {
  vmscope_status status = print_row(rows, 0, JSON_INDENT(2));
  putchar('\n');
  return status;
}
