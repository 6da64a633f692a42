#include "vm-plugin/hosts/squeak/vm.h"

#include "vm-plugin/hosts/squeak/symbols.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#include <stdio.h>

struct squeak_vm squeak;

/* All that printCallStack does is to pass the active context on, so its first instructions show
 * where that is: mov rax, [rip + foo]; mov edi, [rax + offset]. `foo` points to the interpreter's
 * variables. Each sample checks that what it finds there is a context. */
static uint64_t find_active_context(void) {
  struct __attribute__((packed)) {
    char load_variables[3];
    int32_t distance;
    char load_context[2];
    int32_t offset;
  } code;
  const char *start = runtime_symbol("printCallStack");
  const uint64_t *variables = runtime_symbol("foo");
  if (!variables || !memory_is_readable((uintptr_t)start, sizeof code + 4)) return 0;
  if (memcmp(start, "\xf3\x0f\x1e\xfa", 4) == 0) start += 4; /* endbr64 */
  memcpy(&code, start, sizeof code);
  const char *loaded = start + sizeof code.load_variables + sizeof code.distance + code.distance;
  if (memcmp(code.load_variables, "\x48\x8b\x05", 3) != 0 || loaded != (const char *)variables ||
      memcmp(code.load_context, "\x8b\xb8", 2) != 0)
    return 0;
  uint64_t address = *variables + (uint64_t)(int64_t)code.offset;
  return memory_is_readable(address, sizeof(uint32_t)) ? address : 0;
}

static bool find_interpreter(void) {
  squeak.heap_base = runtime_symbol("sqMemoryBase");
  squeak.special_object = runtime_symbol("splObj");
  squeak.active_context = find_active_context();
  return squeak.heap_base && squeak.special_object && squeak.active_context;
}

/* In a 64-bit process, Cog's heap is always Spur. Each sample checks the frames that it reads. */
static bool find_cog(void) {
  uint64_t (*frame_pointer)(void) = runtime_symbol("framePointerAddress");
  squeak.zone_start = runtime_symbol("cogCodeBase");
  squeak.methods_start = runtime_symbol("minCogMethodAddress");
  squeak.methods_end = runtime_symbol("maxCogMethodAddress");
  squeak.c_stack_pointer = (uintptr_t)runtime_symbol("CStackPointer");
  squeak.frame_pointer = frame_pointer ? frame_pointer() : 0;
  return squeak.zone_start && squeak.methods_start && squeak.methods_end &&
         squeak.c_stack_pointer && squeak.frame_pointer;
}

static void report_version(void) {
  const char *const *version = runtime_symbol("interpreterVersion");
  char text[200];
  (void)snprintf(text, sizeof text, "%s (%s)", squeak.zone_start ? "Cog" : "Squeak",
                 version && *version ? *version : "no version");
  report_property("vm", text);
}

void vm_find(void) {
  void *interpret = runtime_symbol("sqGetInterpreterProxy") ? runtime_symbol("interpret") : NULL;
  if (!interpret || squeak.is_found) return;
  bool knows_collector = symbols_report_vm(interpret);
  squeak.heap = !knows_collector     ? HEAP_UNKNOWN
                : find_interpreter() ? HEAP_V3
                : find_cog()         ? HEAP_SPUR
                                     : HEAP_UNKNOWN;
  report_version();
  if (squeak.heap == HEAP_UNKNOWN)
    report_note(
        "squeak layout",
        knows_collector
            ? "This VM's stack is not laid out as expected, so it names no methods."
            : "This VM has no symbols for its garbage collector, so that counts as "
              "runtime, and its stack, which is then never safe to read, names no methods.");
  squeak.is_found = true;
}
