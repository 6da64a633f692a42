#include "vm-plugin/hosts/luajit/frames.h"

bool function_read(struct memory *memory, uint64_t object, struct vm_function *function) {
  struct lj_function closure;
  if (object % SLOT || !vm_read(memory, object, &closure, sizeof closure)) return false;
  if (closure.type != TYPE_FUNCTION && closure.type != TYPE_PROTOTYPE) return false;
  bool is_closure = closure.type == TYPE_FUNCTION;
  function->builtin = is_closure ? closure.builtin : BUILTIN_LUA;
  function->address = 0;
  if (function->builtin != BUILTIN_LUA) return true;
  function->address = is_closure ? closure.bytecode - sizeof(struct lj_prototype) : object;
  return vm_read(memory, function->address, &function->prototype, sizeof function->prototype) &&
         function->prototype.type == TYPE_PROTOTYPE;
}

uint32_t function_line(struct memory *memory, const struct vm_function *function, uint64_t pc) {
  const struct lj_prototype *prototype = &function->prototype;
  if (!function_holds(function, pc) || !prototype->lines || prototype->first_line < 0) return 0;
  uint64_t index = (pc - function_bytecode(function)) / sizeof(uint32_t);
  uint32_t offset = 0; /* the header is on the first line, and has no entry */
  if (index && prototype->line_count <= UINT8_MAX)
    vm_read(memory, prototype->lines + index - 1, &offset, sizeof(uint8_t));
  else if (index && prototype->line_count <= UINT16_MAX)
    vm_read(memory, prototype->lines + 2 * (index - 1), &offset, sizeof(uint16_t));
  else if (index)
    offset = vm_u32(memory, prototype->lines + 4 * (index - 1));
  return (uint32_t)prototype->first_line + offset;
}

bool frame_function(struct memory *memory, uint64_t base, struct vm_function *function) {
  uint64_t value = vm_u64(memory, base + FRAME_FUNCTION_AT);
  return value_is(value, TYPE_FUNCTION) && function_read(memory, value_object(value), function);
}

enum frame_exit frame_leave(struct memory *memory, struct lua_frame *frame, uint64_t stack) {
  uint64_t base = frame->base;
  uint64_t link = frame->link ? frame->link : vm_u64(memory, base + FRAME_LINK_AT);
  uint64_t distance = link & ~(uint64_t)LINK_KIND, pc = 0;
  enum frame_exit exit = EXIT_TO_LUA;
  if (link % 4 == 0) {
    /* The call that it returns to names the slot of the function called. */
    pc = link - sizeof(uint32_t);
    uint32_t call = vm_u32(memory, pc);
    if (bytecode_op(call) < OP_CALLM || bytecode_op(call) > OP_ITERC + 1) return EXIT_BROKEN;
    distance = (bytecode_a(call) + 2) * SLOT;
  } else if (link % 4 == LINK_C) {
    exit = EXIT_TO_C;
  } else if ((link & LINK_KIND) == LINK_VARARG) {
    exit = EXIT_TO_TWIN;
  } else if ((link & LINK_KIND) == LINK_CONTINUATION) {
    if (vm_u64(memory, base + CONTINUATION_AT) == CONTINUATION_OF_CALLBACK)
      exit = EXIT_TO_C;
    else
      pc = vm_u64(memory, base + CONTINUATION_PC_AT) - sizeof(uint32_t);
  }
  if (distance == 0 || base < stack || distance > base - stack) return EXIT_BROKEN;
  *frame = (struct lua_frame){base - distance, 0, pc};
  return exit;
}
