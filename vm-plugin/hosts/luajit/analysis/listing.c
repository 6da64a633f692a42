#include "vm-plugin/hosts/luajit/analysis/listing.h"

enum { BYTECODE_NAME_WIDTH = 6 };

static void add_word(struct buffer *text, const struct recorded_trace *trace, enum word_list list,
                     unsigned index, int width) {
  struct text word = recorded_word(trace, word_key(list, index));
  if (word.size)
    buffer_format(text, "%-*.*s", width, (int)word.size, word.data);
  else
    buffer_format(text, "#%-*u", width ? width - 1 : 0, index);
}

static double number_of(const void *bits) {
  double number;
  memcpy(&number, bits, sizeof number);
  return number;
}

static void add_number(struct buffer *text, double number) {
  bool is_whole = number > -1e15 && number < 1e15 && (double)(int64_t)number == number;
  buffer_format(text, is_whole ? "=%.0f" : "=%.14g", number);
}

static void add_string(struct buffer *text, struct text string) {
  buffer_add_string(text, "\"");
  for (size_t i = 0; i < string.size && i < STRING_SHOWN; i++)
    buffer_add(text, string.data[i] >= ' ' && string.data[i] <= '~' ? &string.data[i] : "?", 1);
  buffer_add_string(text, string.size > STRING_SHOWN ? "\"..." : "\"");
}

/* ---- Bytecode ---- */

static void add_operand(struct buffer *text, const struct recorded_trace *trace,
                        const struct step *step, unsigned mode, unsigned value) {
  if (mode == OPERAND_NONE) return;
  buffer_add_string(text, " ");
  switch (mode) {
  case OPERAND_SIGNED: buffer_format(text, "%d", (int16_t)value); break;
  case OPERAND_NUMBER: add_number(text, number_of(&step->constant)); break;
  case OPERAND_STRING: add_string(text, recorded_word(trace, step->constant)); break;
  case OPERAND_JUMP: buffer_format(text, "=> %04u", step->index + 1 + value - JUMP_BIAS); break;
  default: buffer_format(text, "%u", value);
  }
}

void listing_add_step(struct buffer *text, const struct recorded_trace *trace,
                      const struct step *step) {
  if (step->index == NO_BYTECODE) {
    buffer_add_string(text, ".... ");
    add_word(text, trace, WORDS_BUILTIN, trace->calls[step->call].builtin, 0);
    return;
  }
  uint32_t bytecode = step->bytecode;
  buffer_format(text, "%04u ", step->index);
  add_word(text, trace, WORDS_BYTECODE, bytecode_op(bytecode), BYTECODE_NAME_WIDTH);
  add_operand(text, trace, step, mode_of_a(step->modes), bytecode_a(bytecode));
  add_operand(text, trace, step, mode_of_b(step->modes), bytecode_b(bytecode));
  add_operand(text, trace, step, mode_of_last(step->modes), bytecode_last(step->modes, bytecode));
}

/* ---- IR ---- */

#define IR_NAME(name) #name,
static const char *const OPERATION_NAMES[WORDS_MAX] = {IR_OPERATIONS(IR_NAME)};

static const char *type_name(unsigned type) {
  static const char names[IR_TYPE + 1][4] = {"nil", "fal", "tru", "lud", "str", "p32", "thr", "pro",
                                             "fun", "p64", "cdt", "tab", "udt", "flt", "num", "i8",
                                             "u8",  "i16", "u16", "int", "u32", "i64", "u64"};
  return names[type & IR_TYPE];
}

/* Each of these two returns false for a constant that cannot be shown, or must not be. */
static bool add_literal(struct buffer *text, const struct recorded_trace *trace, double number) {
  bool is_literal = recorded_is_literal(trace, number);
  if (is_literal) add_number(text, number);
  return is_literal;
}

static bool add_constant(struct buffer *text, const struct recorded_trace *trace, uint32_t ref) {
  const struct lj_ir *constant = trace_ir(&trace->compiled, ref);
  int64_t value;
  const struct lj_ir *next = trace_ir(&trace->compiled, ref + 1);
  memcpy(&value, next, sizeof value);
  switch (constant->operation) {
  case IR_KINT:
    return add_literal(text, trace, (int32_t)((uint32_t)constant->right << 16 | constant->left));
  case IR_KNUM: return add_literal(text, trace, number_of(&value));
  case IR_KINT64: return add_literal(text, trace, (double)value);
  case IR_KGC: {
    struct text word =
        recorded_word(trace, ir_constant_object(*constant, *next, trace->compiled.is_narrow));
    bool is_string = strcmp(type_name(constant->type), "str") == 0;
    if (!word.data || (!is_string && !word.size)) return false;
    if (is_string)
      add_string(text, word);
    else
      buffer_add(text, word.data, word.size);
    return true;
  }
  case IR_KPTR:
  case IR_KKPTR: buffer_add_string(text, "<pointer>"); return true;
  default: buffer_add_string(text, type_name(constant->type)); return true;
  }
}

static void add_reference(struct buffer *text, const struct recorded_trace *trace, uint32_t ref) {
  const struct compiled_trace *compiled = &trace->compiled;
  if (ref < IR_BIAS && trace_ir(compiled, ref)->operation == IR_KSLOT) /* a key and its place */
    ref = trace_ir(compiled, ref)->left;
  if (ref >= IR_BIAS)
    buffer_format(text, "%04u", ref - IR_BIAS);
  else if (ref < compiled->ir_start)
    buffer_add_string(text, "vm");
  else if (!add_constant(text, trace, ref))
    buffer_format(text, "<%s>", type_name(trace_ir(compiled, ref)->type));
}

static void add_right_literal(struct buffer *text, const struct recorded_trace *trace,
                              const struct lj_ir *ir) {
  if (ir->operation == IR_SLOAD) return; /* its flags say little */
  buffer_add_string(text, " ");
  if (ir->operation == IR_CONV)
    buffer_format(text, "from %s", type_name(ir->right));
  else
    add_word(text, trace, words_of_operand(ir->operation), ir->right, 0);
}

static void add_operation(struct buffer *text, const struct recorded_trace *trace, uint32_t ref) {
  const struct lj_ir *ir = trace_ir(&trace->compiled, ref);
  buffer_format(text, "%04u ", ref - IR_BIAS);
  if (ir->operation == IR_LOOP) {
    buffer_add_string(text, "------ LOOP ------");
    return;
  }
  bool is_sunk = ir->reg == IR_SUNK || ir->reg == IR_SUNK + 1;
  const char *name = OPERATION_NAMES[ir->operation];
  buffer_format(text, "%c%c%-3s %-6s ",
                is_sunk                  ? '}'
                : ir->type & IR_IS_GUARD ? '>'
                                         : ' ',
                ir->type & IR_IS_PHI ? '+' : ' ', ir->type & IR_TYPE ? type_name(ir->type) : "",
                name ? name : "?");
  unsigned left = trace->ir_modes[ir->operation] & 3;
  unsigned right = trace->ir_modes[ir->operation] >> 2 & 3;
  if (left == IR_OPERAND_REFERENCE) add_reference(text, trace, ir->left);
  if (left == IR_OPERAND_LITERAL) buffer_format(text, "#%u", ir->left);
  if (right == IR_OPERAND_LITERAL) add_right_literal(text, trace, ir);
  if (right != IR_OPERAND_REFERENCE) return;
  buffer_add_string(text, " ");
  add_reference(text, trace, ir->right);
}

void listing_add_ir(struct buffer *text, const struct recorded_trace *trace, uint32_t from,
                    uint32_t to) {
  for (uint32_t ref = from; ref < to; ref++) {
    if (trace_ir(&trace->compiled, ref)->operation == IR_NOP) continue;
    if (text->size) buffer_add_string(text, "\n");
    add_operation(text, trace, ref);
  }
}
