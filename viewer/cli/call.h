/* vmscope_call in the shape of a C call:
 *
 *   status = CALL_FOR_ROWS(&rows, "view", integer_value(profile), string_value("info"));
 *
 * After a failure the result is NULL or 0. The caller frees rows, and closes a profile. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

static inline vmscope_value integer_value(int64_t integer) {
  return (vmscope_value){VMSCOPE_INTEGER, 0, {.integer = integer}};
}

/* NULL stands for a string that ran out of memory, and makes the call fail. */
static inline vmscope_value string_value(const char *string) {
  return (vmscope_value){VMSCOPE_STRING, string ? strlen(string) : 0, {.data = string}};
}

static inline vmscope_value buffer_value(struct buffer *buffer) {
  const char *string = buffer_string(buffer);
  return string_value(buffer->failed ? NULL : string);
}

static inline vmscope_value rows_value(const vmscope_rows *rows) {
  return (vmscope_value){VMSCOPE_ROWS, 0, {.rows = (vmscope_rows *)rows}};
}

/* `arguments` end in VMSCOPE_NOTHING. */
static inline vmscope_status call_by_name(const char *name, const vmscope_value *arguments,
                                          vmscope_rows **rows, int64_t *profile) {
  vmscope_value result = {0};
  vmscope_status status = VMSCOPE_OK;
  size_t count = 0;
  for (; arguments[count].type; count++)
    if (arguments[count].type == VMSCOPE_STRING && !arguments[count].as.data)
      status = error_no_memory();
  if (!status) status = vmscope_call(name, arguments, count, &result);
  if (rows) *rows = result.as.rows;
  if (profile) *profile = result.as.integer;
  return status;
}

#define CALL_FOR_ROWS(rows, name, ...)                                                             \
  call_by_name(name, (vmscope_value[]){__VA_ARGS__, {0}}, rows, NULL)
#define CALL_FOR_PROFILE(profile, name, ...)                                                       \
  call_by_name(name, (vmscope_value[]){__VA_ARGS__, {0}}, NULL, profile)

/* Accepts 0, and leaves vmscope_error as it is. */
static inline void close_profile(int64_t profile) {
  if (profile) (void)vmscope_call("close", (vmscope_value[]){integer_value(profile)}, 1, NULL);
}
