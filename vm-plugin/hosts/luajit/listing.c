#include "protocol/base/containers.h"
#include "protocol/base/privacy.h"
#include "vm-plugin/hosts/luajit/traces.h"

#include <stdio.h>

enum { WORD_SHOWN = 40, STRING_SHOWN = 24, NAME_WIDTH = 7, LINE_MAX_SIZE = 256 };

enum ir_kind {
  KIND_PLAIN,
  KIND_NOTHING,
  KIND_LINE_MARK,
  KIND_BOOKKEEPING,
  KIND_FIELD,
  KIND_CALL,
  KIND_MATH,
  KIND_CONVERSION,
  KIND_SLOT,
  KIND_INTEGER,
  KIND_NUMBER,
  KIND_LONG,
  KIND_OBJECT,
  KIND_POINTER,
  KIND_KEY
};
enum { JUMP_BIAS = 0x8000 };

static uint8_t ir_kinds[WORDS_MAX];
static char padded_names[WORDS_IR + 1][WORDS_MAX][NAME_WIDTH + 1], digit_pairs[100][3];

static void prepare_texts(void) {
  for (uint8_t pair = 0; pair < 100; pair++)
    (void)snprintf(digit_pairs[pair], sizeof *digit_pairs, "%02u", pair);
  for (size_t list = WORDS_BYTECODE; list <= WORDS_IR; list++) {
    for (unsigned index = 0; index < WORDS_MAX; index++) {
      char *name = padded_names[list][index];
      if (*layout.words[list][index])
        (void)snprintf(name, NAME_WIDTH + 1, "%-7.6s", layout.words[list][index]);
      else
        (void)snprintf(name, NAME_WIDTH + 1, "#%-6u", index);
    }
  }
}

static const char ir_types[IR_TYPE + 1][4] = {
    "nil", "fal", "tru", "lud", "str", "p32", "thr", "pro", "fun", "p64", "cdt", "tab",
    "udt", "flt", "num", "i8 ", "u8 ", "i16", "u16", "int", "u32", "i64", "u64"};

static void listing_prepare(void) {
  static const struct {
    const char *name;
    enum ir_kind kind;
  } kinds[] = {{"NOP", KIND_NOTHING},        {"PHI", KIND_BOOKKEEPING},  {"PROF", KIND_LINE_MARK},
               {"RENAME", KIND_BOOKKEEPING}, {"BASE", KIND_BOOKKEEPING}, {"PVAL", KIND_BOOKKEEPING},
               {"FLOAD", KIND_FIELD},        {"FREF", KIND_FIELD},       {"CALLN", KIND_CALL},
               {"CALLA", KIND_CALL},         {"CALLL", KIND_CALL},       {"CALLS", KIND_CALL},
               {"FPMATH", KIND_MATH},        {"CONV", KIND_CONVERSION},  {"SLOAD", KIND_SLOT},
               {"KINT", KIND_INTEGER},       {"KNUM", KIND_NUMBER},      {"KINT64", KIND_LONG},
               {"KGC", KIND_OBJECT},         {"KPTR", KIND_POINTER},     {"KKPTR", KIND_POINTER},
               {"KSLOT", KIND_KEY}};
  prepare_texts();
  ir_kinds[IR_LOOP] = KIND_BOOKKEEPING;
  for (size_t operation = 0; operation < WORDS_MAX; operation++)
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
      if (strcmp(layout.words[WORDS_IR][operation], kinds[i].name) == 0)
        ir_kinds[operation] = (uint8_t)kinds[i].kind;
}

bool ir_is_from_bytecode(const struct lj_ir *ir) {
  if (!ir_kinds[IR_LOOP]) listing_prepare();
  return ir_kinds[ir->operation] == KIND_PLAIN || ir_kinds[ir->operation] > KIND_BOOKKEEPING;
}

bool ir_is_loop(const struct lj_ir *ir) { return ir->operation == IR_LOOP; }

bool ir_is_line_mark(const struct lj_ir *ir) { return ir_kinds[ir->operation] == KIND_LINE_MARK; }

/* ---- Literals, by a string's address, a number's bits, or a searched function's address ---- */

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

static void add_operand(struct map *literals, const struct vm_function *function, uint64_t pc) {
  uint32_t bytecode = vm_u32(NULL, pc);
  unsigned modes = layout.bytecode_modes[bytecode_op(bytecode)];
  uint64_t constants = function->prototype.constants, value = bytecode_last(modes, bytecode), key;
  switch (mode_of_last(modes)) {
  case OPERAND_SIGNED: key = key_of_number((int16_t)value); break;
  case OPERAND_NUMBER: key = vm_u64(NULL, constants + value * SLOT) & INT64_MAX; break;
  case OPERAND_STRING: key = vm_u64(NULL, constants - (value + 1) * SLOT); break;
  default: return;
  }
  map_put(literals, key, true);
}

/* The bounds of a loop, for one, are written before the trace begins. */
static void add_short_function(struct map *literals, const struct vm_function *function) {
  if (function->builtin != BUILTIN_LUA || function->prototype.bytecode_count > SHORT_FUNCTION ||
      map_get(literals, function->address))
    return;
  map_put(literals, function->address, true);
  for (uint64_t pc = function_bytecode(function); function_holds(function, pc);
       pc += sizeof(uint32_t))
    add_operand(literals, function, pc);
}

struct map listing_find_literals(const struct trace_log *log) {
  struct map literals = {0};
  for (int32_t i = 0; i < (int32_t)(log->calls.size / sizeof(struct inlined_call)); i++)
    add_short_function(&literals, &log_call(log, i)->function);
  for (EACH_ITEM(const struct step, step, log->steps)) {
    if (step->call == NO_CALL) continue;
    const struct vm_function *function = &log_call(log, step->call)->function;
    if (function_holds(function, step->pc) && function->prototype.bytecode_count > SHORT_FUNCTION)
      add_operand(&literals, function, step->pc);
  }
  return literals;
}

/* The names of metamethods count too. The VM has one object for all equal strings. */
static bool is_literal_string(const struct map *literals, const struct lj_string *string) {
  if (map_get(literals, (uintptr_t)string)) return true;
  for (size_t i = 0; i < sizeof METAMETHODS / sizeof *METAMETHODS; i++)
    if (string->size == strlen(METAMETHODS[i]) &&
        memcmp(string + 1, METAMETHODS[i], string->size) == 0)
      return true;
  return false;
}

static bool is_literal_number(const struct map *literals, double number) {
  bool is_integer = number > INT32_MIN && number < INT32_MAX && (int32_t)number == number;
  return (is_integer && number_is_too_small_to_hide((int32_t)number)) ||
         map_get(literals, key_of_number(number));
}

/* ---- Text. These write at `at`, where there is room, and return the end. ---- */

__attribute__((always_inline)) static inline char *put(char *at, const char *text) {
  size_t size = strlen(text);
  return mempcpy(at, text, size < WORD_SHOWN ? size : WORD_SHOWN);
}

static char *put_integer(char *at, int64_t value) {
  if (value >= 0 && value < 10) {
    *at = (char)('0' + value);
    return at + 1;
  }
  char digits[20];
  size_t count = 0;
  if (value < 0) *at++ = '-';
  for (uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value; rest || !count; rest /= 10)
    digits[count++] = (char)('0' + rest % 10);
  while (count) *at++ = digits[--count];
  return at;
}

static char *put_index(char *at, uint32_t index) {
  if (index > 9999) return put_integer(at, index);
  return mempcpy(mempcpy(at, digit_pairs[index / 100], 2), digit_pairs[index % 100], 2);
}

static char *put_word(char *at, enum word_list list, unsigned index) {
  bool is_named = index < WORDS_MAX && *layout.words[list][index];
  return is_named ? put(at, layout.words[list][index]) : put_integer(put(at, "#"), index);
}

static char *put_name(char *at, enum word_list list, unsigned index) {
  memcpy(at, padded_names[list][index], sizeof padded_names[list][index]);
  return at + NAME_WIDTH;
}

static double number_at(uint64_t address) {
  double number;
  vm_read(NULL, address, &number, sizeof number);
  return number;
}

static char *put_number(char *at, double number) {
  if (number > -1e15 && number < 1e15 && (double)(int64_t)number == number)
    return put_integer(at, (int64_t)number);
  return at + snprintf(at, WORD_SHOWN, "%.14g", number);
}

static char *put_string(char *at, uint64_t object) {
  const struct lj_string *string = (const struct lj_string *)object;
  const char *characters = (const char *)(string + 1);
  *at++ = '"';
  for (size_t i = 0; i < string->size && i < STRING_SHOWN; i++)
    *at++ = (char)(characters[i] >= ' ' && characters[i] <= '~' ? characters[i] : '?');
  return put(at, string->size > STRING_SHOWN ? "\"..." : "\"");
}

static char *put_operand(char *at, const struct vm_function *function, uint64_t pc, unsigned mode,
                         unsigned value) {
  uint64_t constants = function->prototype.constants;
  uint32_t next = (uint32_t)((pc - function_bytecode(function)) / sizeof(uint32_t)) + 1;
  if (mode != OPERAND_NONE) *at++ = ' ';
  switch (mode) {
  case OPERAND_NONE: return at;
  case OPERAND_SIGNED: return put_integer(at, (int16_t)value);
  case OPERAND_NUMBER: return put_number(put(at, "="), number_at(constants + value * SLOT));
  case OPERAND_STRING: return put_string(at, vm_u64(NULL, constants - (value + 1) * SLOT));
  case OPERAND_JUMP: return put_index(put(at, "=> "), next + value - JUMP_BIAS);
  default: return put_integer(at, value);
  }
}

static char *put_bytecode(char *at, const struct vm_function *function, uint64_t pc) {
  if (!function_holds(function, pc))
    return put_word(put(at, ".... "), WORDS_BUILTIN, function->builtin);
  uint32_t bytecode = vm_u32(NULL, pc);
  unsigned modes = layout.bytecode_modes[bytecode_op(bytecode)];
  at = put_index(at, (uint32_t)((pc - function_bytecode(function)) / sizeof bytecode));
  at = put_name(put(at, " "), WORDS_BYTECODE, bytecode_op(bytecode)) - 1;
  at = put_operand(at, function, pc, mode_of_a(modes), bytecode_a(bytecode));
  at = put_operand(at, function, pc, mode_of_b(modes), bytecode_b(bytecode));
  return put_operand(at, function, pc, mode_of_last(modes), bytecode_last(modes, bytecode));
}

/* Stands for a constant that cannot be shown, or must not be. */
static char *put_placeholder(char *at, const struct lj_ir *constant) {
  return put(put(put(at, "<"), ir_types[constant->type & IR_TYPE]), ">");
}

static char *put_if_literal(char *at, const struct map *literals, const struct lj_ir *constant,
                            double number) {
  if (!is_literal_number(literals, number)) return put_placeholder(at, constant);
  return put_number(put(at, "="), number);
}

static char *put_object(char *at, const struct map *literals, const struct lj_ir *constant) {
  uint64_t object = vm_u64(NULL, (uintptr_t)(constant + 1));
  const struct lj_function *function = (const struct lj_function *)object;
  if (function->type == TYPE_STRING &&
      is_literal_string(literals, (const struct lj_string *)object))
    return put_string(at, object);
  if (function->type == TYPE_FUNCTION && function->builtin > BUILTIN_C)
    return put_word(at, WORDS_BUILTIN, function->builtin);
  return put_placeholder(at, constant);
}

static char *put_reference(char *at, const struct map *literals, const struct lj_trace *trace,
                           uint32_t ref) {
  if (ref >= IR_BIAS) return put_index(at, ref - IR_BIAS);
  if (ref < trace->ir_start) return put(at, "vm");
  const struct lj_ir *constant = &trace->ir[ref];
  uint64_t next = (uintptr_t)(constant + 1); /* which holds a constant of 64 bits */
  switch (ir_kinds[constant->operation]) {
  case KIND_INTEGER:
    return put_if_literal(at, literals, constant, (int32_t)vm_u32(NULL, (uintptr_t)constant));
  case KIND_NUMBER: return put_if_literal(at, literals, constant, number_at(next));
  case KIND_LONG:
    return put_if_literal(at, literals, constant, (double)(int64_t)vm_u64(NULL, next));
  case KIND_OBJECT: return put_object(at, literals, constant);
  case KIND_POINTER: return put(at, "<pointer>");
  case KIND_KEY: return put_reference(at, literals, trace, constant->left);
  default: return put(at, ir_types[constant->type & IR_TYPE]);
  }
}

static char *put_literal(char *at, const struct lj_ir *ir) {
  switch (ir_kinds[ir->operation]) {
  case KIND_FIELD: return put_word(at, WORDS_IR_FIELD, ir->right);
  case KIND_CALL: return put_word(at, WORDS_IR_CALL, ir->right);
  case KIND_MATH: return put_word(at, WORDS_IR_MATH, ir->right);
  case KIND_CONVERSION: return put(put(at, "from "), ir_types[ir->right & IR_TYPE]);
  case KIND_SLOT: return at - 1; /* its flags say little */
  default: return put_integer(put(at, "#"), ir->right);
  }
}

static char *put_ir(char *at, const struct map *literals, const struct lj_trace *trace,
                    uint32_t ref) {
  const struct lj_ir *ir = &trace->ir[ref];
  unsigned left = layout.ir_modes[ir->operation] & 3,
           right = layout.ir_modes[ir->operation] >> 2 & 3;
  at = put(put_index(at, ref - IR_BIAS), " ");
  if (ir_is_loop(ir)) return put(at, "------ LOOP ------");
  *at++ = (char)(ir->reg == IR_SUNK || ir->reg == IR_SUNK + 1 ? '}'
                 : ir->type & IR_IS_GUARD                     ? '>'
                                                              : ' ');
  *at++ = ir->type & IR_IS_PHI ? '+' : ' ';
  bool is_typed = ir->type & IR_TYPE && *ir_types[ir->type & IR_TYPE];
  at = put(mempcpy(at, is_typed ? ir_types[ir->type & IR_TYPE] : "   ", 3), " ");
  at = put_name(at, WORDS_IR, ir->operation);
  if (!*layout.words[WORDS_IR][ir->operation]) return at;
  if (left == IR_OPERAND_REFERENCE) at = put_reference(at, literals, trace, ir->left);
  if (left == IR_OPERAND_LITERAL) at = put_integer(put(at, "#"), ir->left);
  if (right == IR_OPERAND_REFERENCE) at = put_reference(put(at, " "), literals, trace, ir->right);
  return right == IR_OPERAND_LITERAL ? put_literal(put(at, " "), ir) : at;
}

void listing_add_step(struct trace_log *log, const struct inlined_call *call, uint64_t pc,
                      uint32_t line) {
  char text[LINE_MAX_SIZE];
  size_t size = (size_t)(put_bytecode(text, &call->function, pc) - text);
  code_writer_add_step(&log->writer, (struct position){call->id, line, line},
                       (struct text){text, size});
}

void listing_add_ir(struct buffer *text, const struct map *literals, const struct lj_trace *trace,
                    uint32_t from, uint32_t to) {
  if (to <= from || !buffer_reserve(text, (size_t)(to - from) * LINE_MAX_SIZE)) return;
  char *start = text->data + text->size, *at = start;
  for (uint32_t ref = from; ref < to; ref++) {
    if (ir_kinds[trace->ir[ref].operation] == KIND_NOTHING) continue;
    if (at > start) *at++ = '\n';
    at = put_ir(at, literals, trace, ref);
  }
  text->size += (size_t)(at - start);
}
