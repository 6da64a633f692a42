/* The host for Squeak's VMs: the interpreter, and Cog. It finds the VM under `vmscope run`, or when
 * the image loads the plugin. */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/primitives/table.h"
#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/entry.h"
#include "vm-plugin/hosts/squeak/proxy.h"
#include "vm-plugin/hosts/squeak/stack.h"
#include "vm-plugin/hosts/squeak/values.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"

#include <ffi.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Cog's code ---- */

/* Takes in what the image has read from primitive 253. */

enum { NAME, METHOD, WHERE, ENTRY_SIZE };

static bool read_number(reference object, uint64_t *number) {
  int64_t integer = -1;
  bool is_number = integer_from_object(object, &integer) && integer >= 0;
  *number = (uint64_t)integer;
  return is_number;
}

/* Cog leaves nil in the slots that it could not trim off the end. */
static bool read_map(reference map, struct constituent *constituent, struct buffer *marks) {
  int64_t size = array_size(map);
  for (int64_t i = 1; i + 1 < size && PROXY(FETCH, i, map) != PROXY(NIL); i += 2) {
    struct zone_mark mark;
    if (!read_number(PROXY(FETCH, i, map), &mark.address) ||
        !read_number(PROXY(FETCH, i + 1, map), &mark.offset))
      return false;
    buffer_add(marks, &mark, sizeof mark);
    constituent->mark_count++;
  }
  return read_number(size > 0 ? PROXY(FETCH, 0, map) : map, &constituent->address);
}

static bool read_entry(reference entries, int64_t first, struct constituent *constituent,
                       struct buffer *marks) {
  reference method = PROXY(FETCH, first + METHOD, entries);
  constituent->is_method = method != PROXY(NIL);
  if (constituent->is_method && squeak.heap == HEAP_SPUR) constituent->method = (uint64_t)method;
  return text_from_object(PROXY(FETCH, first + NAME, entries), &constituent->name) &&
         constituent->name.size &&
         read_map(PROXY(FETCH, first + WHERE, entries), constituent, marks);
}

static vmscope_status read_all(reference entries, struct constituent *constituents, size_t count,
                               struct buffer *marks) {
  for (size_t i = 0; i < count; i++)
    if (!read_entry(entries, (int64_t)i * ENTRY_SIZE, &constituents[i], marks))
      return error_set(VMSCOPE_INVALID, "entry %zu of Cog's code lacks a name or an address",
                       i + 1);
  if (marks->failed) return error_no_memory();
  for (size_t i = 0, used = 0; marks->data && i < count; used += constituents[i++].mark_count)
    constituents[i].marks = (const struct zone_mark *)marks->data + used;
  return VMSCOPE_OK;
}

/* The image reports from a background process, where no user would see an error. So it becomes a
 * note. */
static void note_failure(vmscope_status status) {
  static bool is_noted;
  char text[400];
  (void)snprintf(text, sizeof text, "Cog's code could not be taken in: %s.", vmscope_error());
  if (status || is_noted) report_note("cog report", status ? text : "");
  is_noted = status;
}

/* `entries` is an Array with three elements for each: a name; the method, or nil; and its address,
 * or an Array of that and then pairs of a machine PC and a bytecode offset. */
static vmscope_status constituents_report(reference entries, reference compactions) {
  int64_t size = array_size(entries), compaction_count;
  if (size <= 0 || size % ENTRY_SIZE || !integer_from_object(compactions, &compaction_count))
    return error_set(VMSCOPE_INVALID, "Cog's code must be an Array with three elements for each "
                                      "entry, and the count of compactions an Integer");
  size_t count = (size_t)size / ENTRY_SIZE;
  struct constituent *constituents = calloc(count, sizeof *constituents);
  struct buffer marks = {0};
  vmscope_status status =
      constituents ? read_all(entries, constituents, count, &marks) : error_no_memory();
  if (!status) status = zone_report(constituents, count, compaction_count);
  buffer_free(&marks);
  free(constituents);
  note_failure(status);
  return status;
}

/* ---- The primitives ---- */

/* Answers the result, or fails the primitive, which leaves its arguments to the method. */
static int64_t answer(vmscope_status status, vmscope_value result) {
  reference object = status ? 0 : value_to_object(result);
  if (object) return PROXY(POP_THEN_PUSH, PROXY(ARGUMENT_COUNT) + 1, object);
  if (!status) error_describe("the image has no room for the result");
  return PROXY(FAIL);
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

static int64_t cog_code(void) {
  host_work_begin();
  vmscope_status status = PROXY(ARGUMENT_COUNT) == 2
                              ? constituents_report(PROXY(STACK_VALUE, 1), PROXY(STACK_VALUE, 0))
                              : error_set(VMSCOPE_INVALID, "cog_code takes 2 arguments");
  host_work_end();
  return answer(status, (vmscope_value){0});
}

/* See struct squeak_entry. */
static squeak_primitive *binding_primitive(const char *name) {
  if (strcmp(name, "last_error") == 0) return last_error;
  if (strcmp(name, "session") == 0) return session;
  if (strcmp(name, "cog_code") == 0) return cog_code;
  const struct primitive *primitive = primitive_find(name);
  return primitive ? closure_for(primitive) : NULL;
}

static bool enter(const void *proxy) {
  if (!proxy_set(proxy)) return false;
  vm_find();
  return true;
}

static void preload(char **arguments) {
  (void)arguments;
  vm_find();
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (squeak.is_found) symbols_report_plugins();
}

static const struct squeak_entry entry = {enter, binding_primitive};

const struct host squeak_host = {.name = "squeak",
                                 .entry = &entry,
                                 .preload = preload,
                                 .upkeep = upkeep,
                                 .visit = squeak_visit,
                                 .finish = squeak_finish};
HOST(squeak_host);
