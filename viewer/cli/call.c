/* The command's vmscope_call. The analysis is linked in. The recorder is not, so its primitives
 * fail. This file defines nothing else, so that a program can link the rest beside the recorder. */
#include "protocol/base/error.h"
#include "protocol/primitives/analysis.h"
#include "protocol/primitives/table.h"

#define RECORDER(function) NULL
#define ANALYSIS(function) (void (*)(void))(function)
#define PRIMITIVE(name, Name, function, ...) function,

static void (*const implementations[])(void) = {
#include "protocol/primitives/table.def"
};

static vmscope_status invoke(size_t index, struct call *call) {
  if (implementations[index]) return call_invoke(call, implementations[index]);
  return error_set(VMSCOPE_INVALID, "'%s' needs the recorder, which is not in the vmscope command",
                   primitives[index].name);
}

vmscope_status vmscope_call(const char *name, const vmscope_value *arguments, size_t count,
                            vmscope_value *result) {
  return primitive_call(invoke, name, arguments, count, result);
}
