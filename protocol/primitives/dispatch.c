/* Checks the arguments against the table, and calls the primitive through libffi. */
#include "protocol/base/error.h"
#include "protocol/primitives/table.h"

#include <ffi.h>
#include <string.h>

enum { MAX_C_ARGUMENTS = 2 * PRIMITIVE_MAX_PARAMETERS + 1 };

struct call {
  vmscope_value arguments[PRIMITIVE_MAX_PARAMETERS]; /* converted to the parameters' types */
  void *result;
  unsigned count;
  ffi_type *types[MAX_C_ARGUMENTS];
  void *values[MAX_C_ARGUMENTS];
};

/* Some guests have only one kind of number, or one kind of string. */
static bool convert(vmscope_value *value, vmscope_type type) {
  if (value->type == VMSCOPE_DOUBLE && type == VMSCOPE_INTEGER) {
    double real = value->as.real;
    if (!(real > -0x1p63 && real < 0x1p63) || (double)(int64_t)real != real) return false;
    value->as.integer = (int64_t)real;
    return true;
  }
  if (value->type == VMSCOPE_INTEGER && type == VMSCOPE_DOUBLE) {
    value->as.real = (double)value->as.integer;
    return true;
  }
  bool has_data = type == VMSCOPE_STRING || type == VMSCOPE_BYTES;
  if (has_data) return (value->type == type || value->type == VMSCOPE_STRING) && value->as.data;
  return value->type == type && (type != VMSCOPE_ROWS || value->as.rows);
}

static void pass(struct call *call, ffi_type *type, void *value) {
  call->types[call->count] = type;
  call->values[call->count++] = value;
}

static vmscope_status pass_argument(struct call *call, const struct primitive *primitive,
                                    size_t index, vmscope_value given) {
  const char *name = primitive->parameters[index].name;
  vmscope_type type = primitive->parameters[index].type;
  vmscope_value *value = &call->arguments[index];
  *value = given;
  if (!convert(value, type))
    return error_set(VMSCOPE_INVALID, "%s: argument %zu (%s) must be of type %s, not %s",
                     primitive->name, index + 1, name, type_name(type), type_name(given.type));
  if (type == VMSCOPE_STRING && strlen(value->as.data) < value->size)
    return error_set(VMSCOPE_INVALID, "%s: argument %zu (%s) contains a zero byte", primitive->name,
                     index + 1, name);
  pass(call,
       type == VMSCOPE_INTEGER  ? &ffi_type_sint64
       : type == VMSCOPE_DOUBLE ? &ffi_type_double
                                : &ffi_type_pointer,
       &value->as);
  if (type == VMSCOPE_BYTES) pass(call, &ffi_type_ulong, &value->size);
  return VMSCOPE_OK;
}

vmscope_status call_invoke(struct call *call, void (*function)(void)) {
  ffi_cif interface;
  if (ffi_prep_cif(&interface, FFI_DEFAULT_ABI, call->count, &ffi_type_sint, call->types) != FFI_OK)
    return error_set(VMSCOPE_SYSTEM, "libffi cannot make the call");
  ffi_arg status;
  ffi_call(&interface, function, &status, call->values);
  return (vmscope_status)status;
}

vmscope_status primitive_call(primitive_invoker *invoke, const char *name,
                              const vmscope_value *arguments, size_t count, vmscope_value *result) {
  vmscope_value returned = {0};
  if (result) *result = returned;
  const struct primitive *primitive = primitive_find(name ? name : "");
  if (!primitive)
    return error_set(VMSCOPE_NOT_FOUND, "there is no primitive '%s'; 'primitives' lists them",
                     name ? name : "");
  size_t wanted = primitive_parameter_count(primitive);
  if (!arguments) count = 0;
  if (count != wanted)
    return error_set(VMSCOPE_INVALID, "%s takes %zu argument%s, not %zu", name, wanted,
                     wanted == 1 ? "" : "s", count);

  struct call call = {.result = &returned.as};
  for (size_t i = 0; i < count; i++) {
    vmscope_status status = pass_argument(&call, primitive, i, arguments[i]);
    if (status) return status;
  }
  if (primitive->result != VMSCOPE_NOTHING) pass(&call, &ffi_type_pointer, &call.result);
  vmscope_status status = invoke((size_t)(primitive - primitives), &call);
  if (status) return status;
  returned.type = primitive->result;
  if (result)
    *result = returned;
  else if (returned.type == VMSCOPE_ROWS)
    vmscope_rows_free(returned.as.rows);
  return VMSCOPE_OK;
}
