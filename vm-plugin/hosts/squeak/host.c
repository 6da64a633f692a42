/* The host for Squeak's VMs: the interpreter, and Cog. It finds the VM under `vmscope run`, or when
 * the image loads the plugin. */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/primitives/table.h"
#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/entry.h"
#include "vm-plugin/hosts/squeak/listing.h"
#include "vm-plugin/hosts/squeak/proxy.h"
#include "vm-plugin/hosts/squeak/stack.h"
#include "vm-plugin/hosts/squeak/values.h"
#include "vm-plugin/hosts/squeak/vm.h"

#include <ffi.h>
#include <stdio.h>

#define MODULE_NAME "VMScopePlugin " VMSCOPE_VERSION

static char refusal[200]; /* empty unless the VM's functions could not be bound */

/* Answers the result, or fails the primitive, which leaves its arguments to the method. */
static int64_t answer(vmscope_status status, vmscope_value result) {
  reference object = status ? 0 : value_to_object(result);
  if (object) return PROXY(POP_THEN_PUSH, PROXY(ARGUMENT_COUNT) + 1, object);
  if (!status) error_describe("the image has no room for the result");
  return PROXY(FAIL_FOR, status ? FAILURE_GENERIC : FAILURE_NO_MEMORY);
}

static vmscope_status call(const char *name, struct argument *arguments, vmscope_value *result) {
  vmscope_value values[PRIMITIVE_MAX_PARAMETERS] = {0};
  int64_t count = PROXY(ARGUMENT_COUNT);
  for (int64_t i = 0; i < count && i < PRIMITIVE_MAX_PARAMETERS; i++) {
    const char *problem = argument_from_object(&arguments[i], PROXY(STACK_VALUE, count - 1 - i));
    if (problem) return error_set(VMSCOPE_INVALID, "%s: argument %d %s", name, (int)i + 1, problem);
    values[i] = arguments[i].value;
  }
  return vmscope_call(name, values, (size_t)count, result); /* which checks the count first */
}

static void run(ffi_cif *interface, void *returned, void **unused, void *context) {
  const struct primitive *primitive = context;
  struct argument arguments[PRIMITIVE_MAX_PARAMETERS] = {0};
  vmscope_value result = {0};
  (void)interface, (void)unused;
  bool makes_table = primitive->result == VMSCOPE_ROWS;
  if (makes_table) host_work_begin();
  vmscope_status status = call(primitive->name, arguments, &result);
  *(int64_t *)returned = answer(status, result);
  if (result.type == VMSCOPE_ROWS) vmscope_rows_free(result.as.rows);
  for (size_t i = 0; i < PRIMITIVE_MAX_PARAMETERS; i++) argument_free(&arguments[i]);
  if (makes_table) host_work_end();
}

/* The VM calls a primitive with no arguments, so each needs an entry point that knows which it is.
 * The VM asks again whenever it has flushed its caches. */
static squeak_primitive *closure_for(const struct primitive *primitive) {
  static ffi_cif interface;
  static struct map closures;
  void *code = map_get_pointer(&closures, (uintptr_t)primitive);
  if (code) return code;
  if (ffi_prep_cif(&interface, FFI_DEFAULT_ABI, 0, &ffi_type_sint64, NULL) != FFI_OK) return NULL;
  ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &code);
  if (!closure) return NULL;
  if (ffi_prep_closure_loc(closure, &interface, run, (void *)primitive, code) == FFI_OK &&
      map_put_pointer(&closures, (uintptr_t)primitive, code))
    return code;
  ffi_closure_free(closure);
  return NULL;
}

static int64_t last_error(void) {
  const char *message = vmscope_error();
  return answer(VMSCOPE_OK, (vmscope_value){VMSCOPE_STRING, strlen(message), {.data = message}});
}

/* A handle in a saved image means nothing to the next process, which this tells apart. */
static int64_t session(void) {
  static uint64_t began;
  if (!began) began = clock_read(CLOCK_REALTIME);
  return answer(VMSCOPE_OK, (vmscope_value){VMSCOPE_INTEGER, 0, {.integer = (int64_t)began}});
}

/* See struct squeak_entry. */
static squeak_primitive *binding_primitive(const char *name) {
  if (*refusal) return NULL;
  if (strcmp(name, "last_error") == 0) return last_error;
  if (strcmp(name, "session") == 0) return session;
  const struct primitive *primitive = primitive_find(name);
  return primitive ? closure_for(primitive) : NULL;
}

static void enter(const void *proxy) {
  const char *missing = proxy_bind(proxy);
  if (missing)
    (void)snprintf(refusal, sizeof refusal,
                   MODULE_NAME " refuses this VM, which does not both export %s and have it in its "
                               "table for plugins.",
                   missing);
  vm_find();
}

static const char *module_name(void) { return *refusal ? refusal : MODULE_NAME; }

static void preload(char **arguments) {
  (void)arguments;
  vm_find();
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (!squeak.is_found) return;
  symbols_report_plugins();
  if (squeak.heap == HEAP_SPUR) listing_catch_up();
}

static const struct squeak_entry entry = {enter, module_name, binding_primitive};

const struct host squeak_host = {.name = "squeak",
                                 .entry = &entry,
                                 .preload = preload,
                                 .upkeep = upkeep,
                                 .visit = squeak_visit,
                                 .recover = squeak_recover,
                                 .finish = squeak_finish};
HOST(squeak_host);
