#include "vm-plugin/hosts/luajit/literals.h"

#include "protocol/base/privacy.h"

enum { SHORT_FUNCTION = 256 }; /* bytecodes */

static const char *const METAMETHODS[] = {
    "__index", "__newindex", "__call", "__eq",        "__lt",       "__le",    "__len",
    "__add",   "__sub",      "__mul",  "__div",       "__mod",      "__pow",   "__unm",
    "__gc",    "__concat",   "__mode", "__metatable", "__tostring", "__pairs", "__ipairs"};

/* Without the sign, since the compiler turns a subtraction into an addition. */
static uint64_t key_of_number(double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits & INT64_MAX;
}

static void add_operand(struct literals *literals, const struct function *function, uint64_t pc) {
  uint32_t bytecode = vm_u32(NULL, pc);
  unsigned modes = layout.bytecode_modes[bytecode_op(bytecode)];
  uint64_t constants = function->prototype.constants, value = bytecode_last(modes, bytecode), key;
  switch (mode_of_last(modes)) {
  case OPERAND_SIGNED: key = key_of_number((int16_t)value); break;
  case OPERAND_NUMBER: key = vm_u64(NULL, constants + value * SLOT) & INT64_MAX; break;
  case OPERAND_STRING: key = vm_u64(NULL, constants - (value + 1) * SLOT); break;
  default: return;
  }
  map_put(&literals->known, key, true);
}

/* The bounds of a loop, for one, are written before the trace begins. */
static void add_short_function(struct literals *literals, const struct function *function) {
  if (function->builtin != BUILTIN_LUA || function->prototype.bytecode_count > SHORT_FUNCTION ||
      map_get(&literals->known, function->address))
    return;
  map_put(&literals->known, function->address, true);
  for (uint64_t pc = function_bytecode(function); function_holds(function, pc);
       pc += sizeof(uint32_t))
    add_operand(literals, function, pc);
}

void literals_find(struct literals *literals, const struct trace_log *log) {
  for (int32_t i = 0; i < (int32_t)(log->calls.size / sizeof(struct call)); i++)
    add_short_function(literals, &log_call(log, i)->function);
  const struct step *steps = (const struct step *)log->steps.data;
  for (size_t i = 0; i < log->steps.size / sizeof *steps; i++) {
    if (steps[i].call == NO_CALL) continue;
    const struct function *function = &log_call(log, steps[i].call)->function;
    if (function_holds(function, steps[i].pc) &&
        function->prototype.bytecode_count > SHORT_FUNCTION)
      add_operand(literals, function, steps[i].pc);
  }
}

void literals_free(struct literals *literals) { map_free(&literals->known); }

/* The VM has one object for all equal strings. */
bool literals_have_string(const struct literals *literals, const struct lj_string *string) {
  if (map_get(&literals->known, (uintptr_t)string)) return true;
  for (size_t i = 0; i < sizeof METAMETHODS / sizeof *METAMETHODS; i++)
    if (string->size == strlen(METAMETHODS[i]) &&
        memcmp(string + 1, METAMETHODS[i], string->size) == 0)
      return true;
  return false;
}

bool literals_have_number(const struct literals *literals, double number) {
  bool is_integer = number > INT32_MIN && number < INT32_MAX && (int32_t)number == number;
  return (is_integer && number_is_too_small_to_hide((int32_t)number)) ||
         map_get(&literals->known, key_of_number(number));
}
