/* The recorder's vmscope_call. Its own primitives are linked in, and those of the analysis are
 * looked up in that library. */
#include "protocol/primitives/recording.h"
#include "protocol/primitives/table.h"
#include "vm-plugin/control/analysis_library.h"
#include "vm-plugin/sampler/sampler.h"

#define RECORDER(name) .function = (void (*)(void))(name)
#define ANALYSIS(name) .analysis_symbol = #name
#define PRIMITIVE(name, Name, function, ...) {function},

static const struct {
  void (*function)(void);
  const char *analysis_symbol;
} implementations[] = {
#include "protocol/primitives/table.def"
};

static vmscope_status invoke(size_t index, struct call *call) {
  void (*function)(void) = implementations[index].function;
  if (function) return call_invoke(call, function);
  vmscope_status status = analysis_library_find(implementations[index].analysis_symbol, &function);
  if (status) return status;
  sampler_control_begin();
  status = analysis_library_result(call_invoke(call, function));
  sampler_control_end();
  return status;
}

vmscope_status vmscope_call(const char *name, const vmscope_value *arguments, size_t count,
                            vmscope_value *result) {
  return primitive_call(invoke, name, arguments, count, result);
}
