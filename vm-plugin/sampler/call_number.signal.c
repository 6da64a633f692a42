#include "vm-plugin/sampler/call_number.h"

#include "vm-plugin/machine/memory.h"
#include "vm-plugin/stack/unwind_table.h"

#include <dlfcn.h>

/* That routine keeps nothing on the stack. Its caller has the number as its seventh argument, which
 * lies just beyond the caller's frame. */
static long callers_seventh_argument(const mcontext_t *context) {
  struct registers registers;
  machine_registers(context, &registers);
  struct memory memory;
  memory_begin(&memory, NULL);
  uint64_t caller = memory_u64(&memory, registers.value[REGISTER_SP]) - 1;
  registers.value[REGISTER_SP] += sizeof caller;

  struct dl_find_object object;
  if (!library_find_object(caller, &object)) return -1;
  struct library library = {.start = (uintptr_t)object.dlfo_map_start,
                            .end = (uintptr_t)object.dlfo_map_end,
                            .unwind_index = object.dlfo_eh_frame};
  struct unwind_rule rule = unwind_table_rule(&library, caller);
  if (rule.kind != RULE_PLAIN) return -1;
  return machine_call_number_at(registers.value[rule.base] + (uint64_t)(int64_t)rule.offset);
}

bool call_find(const mcontext_t *context, struct system_call *call) {
  if (!machine_find_system_call(context, call)) return false;
  if (call->number < 0 && machine_is_in_cancellable_call(context))
    call->number = callers_seventh_argument(context);
  return true;
}
