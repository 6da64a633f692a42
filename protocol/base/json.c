#include "protocol/base/json.h"

#include <math.h>

json_t *json_of_value(vmscope_value value) {
  if (value.type == VMSCOPE_INTEGER) return json_integer(value.as.integer);
  if (value.type == VMSCOPE_DOUBLE && isfinite(value.as.real)) return json_real(value.as.real);
  if (value.type != VMSCOPE_STRING && value.type != VMSCOPE_BYTES) return json_null();
  struct buffer text = {0};
  (value.type == VMSCOPE_BYTES ? text_add_hex
                               : text_add_valid)(&text, (struct text){value.as.data, value.size});
  json_t *string = text.failed ? NULL : json_stringn(buffer_text(&text).data, text.size);
  buffer_free(&text);
  return string;
}

json_t *json_of_string(const char *string) {
  return json_of_value((vmscope_value){VMSCOPE_STRING, strlen(string), {.data = string}});
}

json_t *json_of_row(const vmscope_rows *rows, size_t row) {
  json_t *object = json_object();
  const char *name;
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
    json_t *value = json_of_value(vmscope_rows_value(rows, row, column));
    if (json_object_set_new(object, name, value) == 0) continue;
    json_decref(object);
    return NULL;
  }
  return object;
}
