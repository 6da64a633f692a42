/* What table.def says of each primitive, and how to call one. The table names the functions but
 * does not link to them: each binary has a vmscope_call of its own, which finds the function and
 * hands it to primitive_call. All of this may be called from any thread, and takes no lock. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>

enum { PRIMITIVE_MAX_PARAMETERS = 4 };

/* A primitive is a C function that returns a vmscope_status. It takes an int64_t, a double or a
 * const char * for each parameter, a pointer and a size for bytes, and last, if it has a result, a
 * pointer to that. */
struct primitive {
  const char *name;
  struct {
    const char *name;
    vmscope_type type;
  } parameters[PRIMITIVE_MAX_PARAMETERS];
  vmscope_type result;
  bool from_outside; /* another process may call it: it takes no address or path and runs no code */
  const char *help;
};

/* In the order of table.def. */
extern const struct primitive primitives[];

const struct primitive *primitive_find(const char *name);
size_t primitive_parameter_count(const struct primitive *primitive);
const char *type_name(vmscope_type type);

/* The primitive `primitives`. */
vmscope_status primitives_list(vmscope_rows **result);

/* A call whose arguments have been checked and converted. */
struct call;

/* Calls `function` with those arguments, through libffi. */
vmscope_status call_invoke(struct call *call, void (*function)(void));

/* Finds the function of primitives[index], and returns what call_invoke makes of it. */
typedef vmscope_status primitive_invoker(size_t index, struct call *call);

/* vmscope_call, for a binary whose functions `invoke` knows. */
vmscope_status primitive_call(primitive_invoker *invoke, const char *name,
                              const vmscope_value *arguments, size_t count, vmscope_value *result);
