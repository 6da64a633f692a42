#include "vm-plugin/hosts/luajit/analysis/pattern.h"

#include "vm-plugin/hosts/luajit/analysis/templates.h"

#include <stdlib.h>

#define ANY_OPERAND UINT64_MAX

/* ---- Where values are ---- */

/* A value stays in the register in which it was made, unless it is renamed, which the IR notes, or
 * spilled, after which it may come back to any. */
bool pattern_source_prepare(struct pattern_source *source, const struct compiled_trace *trace) {
  uint32_t *homes = calloc(trace->ir_end - IR_BIAS, sizeof *homes);
  *source = (struct pattern_source){trace, homes};
  for (uint32_t reference = IR_BIAS; homes && reference < trace->ir_end; reference++) {
    const struct lj_ir *ir = trace_ir(trace, reference);
    uint32_t value = ir->operation == IR_RENAME ? ir->left : reference;
    if (value < IR_BIAS || value >= trace->ir_end) continue;
    if (ir->reg < IR_REGISTER_COUNT) homes[value - IR_BIAS] |= OPERAND(ir->reg);
    if (ir->spill) homes[value - IR_BIAS] = OPERAND_REGISTERS;
  }
  return homes;
}

static uint64_t homes_of(const struct pattern_source *source, uint32_t reference) {
  bool is_known = reference > IR_BIAS && reference < source->trace->ir_end;
  return is_known ? source->homes[reference - IR_BIAS] : OPERAND_REGISTERS;
}

/* ---- Making a pattern ---- */

struct maker {
  struct pattern *pattern;
  const struct pattern_source *source;
  uint32_t reference;
  const struct lj_ir *ir;
  uint64_t result; /* its register, if it has one */
  bool is_too_long;
};

static void add_choice(struct maker *maker, struct pattern_choice choice) {
  struct pattern *pattern = maker->pattern;
  choice.step = pattern->step_count;
  if (pattern->choice_count < PATTERN_CHOICES_MAX)
    pattern->choices[pattern->choice_count++] = choice;
  else
    maker->is_too_long = true;
}

static void add_named(struct maker *maker, const char *name, uint64_t first, uint64_t second) {
  add_choice(maker,
             (struct pattern_choice){shape_name(name, strlen(name)), .operands = {first, second}});
}

static void add_role(struct maker *maker, enum shape_role role, uint64_t first) {
  add_choice(maker, (struct pattern_choice){.roles = role, .operands = {first, ANY_OPERAND}});
}

enum { OPTIONAL = 1, REPEATED = 2, PADDED = 4 };

static void end_step(struct maker *maker, unsigned flags) {
  struct pattern *pattern = maker->pattern;
  if (pattern->step_count == PATTERN_STEPS_MAX) {
    maker->is_too_long = true;
    return;
  }
  uint64_t step = UINT64_C(1) << pattern->step_count++;
  if (flags & OPTIONAL) pattern->optional |= step;
  if (flags & REPEATED) pattern->repeated |= step;
  if (flags & PADDED) pattern->padded |= step;
}

/* A float other than +0 is never loaded by the operation that needs it, but by an earlier one. */
static bool is_loaded_on_the_spot(const struct compiled_trace *trace, uint32_t reference) {
  if (reference >= IR_BIAS || trace_ir(trace, reference)->operation == IR_KPRI) return false;
  static const struct lj_ir zero;
  return trace_ir(trace, reference)->operation != IR_KNUM ||
         !memcmp(trace_ir(trace, reference + 1), &zero, sizeof zero);
}

/* A value that is carried round the loop may be in the result's register already, and is then
 * copied out of it if it is still needed. */
static void add_operand_move(struct maker *maker, uint32_t operand) {
  const struct compiled_trace *trace = maker->source->trace;
  uint64_t homes = homes_of(maker->source, operand), others = homes & ~maker->result;
  bool is_optional = homes & maker->result;
  add_named(maker, "mov", maker->result, others);
  if (is_loaded_on_the_spot(trace, operand)) {
    add_role(maker, ROLE_CONSTANT, maker->result);
    is_optional = false;
  } else if (is_optional && trace_ir(trace, operand)->type & IR_IS_PHI) {
    add_named(maker, "mov", others, maker->result);
  }
  end_step(maker, PADDED | (is_optional ? OPTIONAL : 0));
}

static void add_result(struct maker *maker) {
  if (trace_ir(maker->source->trace, maker->reference + 1)->operation == IR_HIOP) {
    for (int i = 0; i < 2; i++) {
      add_named(maker, "mov", OPERAND_REGISTERS, OPERAND(RAX) | OPERAND(RDX));
      add_named(maker, "xchg", ANY_OPERAND, ANY_OPERAND);
      end_step(maker, OPTIONAL | PADDED);
    }
  } else if (maker->result) {
    bool is_float = ir_type_is_float(maker->ir->type);
    uint64_t returned = OPERAND(is_float ? XMM0 : RAX);
    add_named(maker, "mov", maker->result, returned);
    if (is_float) add_named(maker, "movq", maker->result, OPERAND(RAX));
    end_step(maker, maker->result == returned ? OPTIONAL : 0);
  }
}

enum { ARGUMENTS_MAX = 40, FLOAT_ARGUMENT_REGISTERS = 8, ALREADY_SET = 0 };

struct arguments {
  uint32_t references[ARGUMENTS_MAX];
  unsigned count;
};

static void add_argument(struct maker *maker, struct arguments *arguments, uint32_t reference) {
  if (arguments->count < ARGUMENTS_MAX)
    arguments->references[arguments->count++] = reference;
  else
    maker->is_too_long = true;
}

static void add_argument_list(struct maker *maker, struct arguments *arguments, uint32_t list,
                              unsigned depth) {
  const struct lj_ir *ir = trace_ir(maker->source->trace, list);
  if (ir->operation == IR_CARG && depth < ARGUMENTS_MAX) {
    add_argument_list(maker, arguments, ir->left, depth + 1);
    add_argument(maker, arguments, ir->right);
  } else if (list != IR_NO_OPERAND) {
    add_argument(maker, arguments, list);
  }
}

static struct arguments read_arguments(struct maker *maker, const char *letters) {
  struct arguments arguments = {.count = 0};
  const struct lj_ir *right = trace_ir(maker->source->trace, maker->ir->right);
  for (; *letters != ')'; letters++) {
    switch (*letters) {
    case 'L': add_argument(maker, &arguments, IR_NO_OPERAND); break;
    case 'l': add_argument(maker, &arguments, maker->ir->left); break;
    case 'r': add_argument(maker, &arguments, maker->ir->right); break;
    case 'a': add_argument(maker, &arguments, right->left); break;
    case 'b': add_argument(maker, &arguments, right->right); break;
    case '*': add_argument_list(maker, &arguments, maker->ir->left, 0); break;
    default: add_argument(maker, &arguments, ALREADY_SET); break;
    }
  }
  return arguments;
}

/* The arguments are set from the last to the first. */
static void add_call(struct maker *maker, const char *letters) {
  static const uint8_t INTEGER_REGISTERS[] = {RDI, RSI, RDX, RCX, R8, R9};
  const struct compiled_trace *trace = maker->source->trace;
  struct arguments arguments = read_arguments(maker, letters);
  uint64_t places[ARGUMENTS_MAX];
  for (unsigned i = 0, integers = 0, floats = 0; i < arguments.count; i++) {
    if (ir_type_is_float(trace_ir(trace, arguments.references[i])->type))
      places[i] = floats < FLOAT_ARGUMENT_REGISTERS ? OPERAND(XMM0 + floats++) : OPERAND_STACK;
    else if (integers < sizeof INTEGER_REGISTERS)
      places[i] = OPERAND(INTEGER_REGISTERS[integers++]);
    else
      places[i] = OPERAND_STACK;
  }
  for (unsigned i = arguments.count; i-- > 0;) {
    uint32_t reference = arguments.references[i];
    uint64_t homes = homes_of(maker->source, reference);
    if (reference == ALREADY_SET) continue;
    if (reference < IR_NO_OPERAND && places[i] < OPERAND(XMM0)) {
      add_role(maker, ROLE_LITERAL, places[i]);
      end_step(maker, 0);
    } else {
      add_named(maker, "mov", places[i], homes);
      end_step(maker, places[i] == OPERAND_STACK ? PADDED : homes & places[i] ? OPTIONAL : 0);
    }
  }
  add_named(maker, "call", ANY_OPERAND, ANY_OPERAND);
  end_step(maker, PADDED);
}

static uint64_t operand_of_letter(const struct maker *maker, char letter) {
  const struct lj_ir *ir = maker->ir;
  switch (letter) {
  case 'd': return maker->result;
  case 'l': return homes_of(maker->source, ir->left);
  case 'r': return homes_of(maker->source, ir->right) | (ir->left == ir->right ? maker->result : 0);
  case 'x': return OPERAND_REGISTERS;
  case 'g': return OPERAND_GLOBAL;
  case 'h': return OPERAND_HEAP;
  case 'm': return OPERAND_GLOBAL | OPERAND_HEAP;
  case 's': return OPERAND_STACK;
  case 'i': return OPERAND_IMMEDIATE;
  case 'A': return OPERAND(RAX);
  case 'C': return OPERAND(RCX);
  case 'D': return OPERAND(RDX);
  case 'S': return OPERAND(RSI);
  case 'I': return OPERAND(RDI);
  case 'P': return OPERAND(RSP);
  default: return 0;
  }
}

static bool is_in_word(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9');
}

/* Empty if a sign comes first. */
static struct text read_word(const char **at) {
  while (**at == ' ' || **at == ',') ++*at;
  const char *start = *at;
  while (is_in_word(**at)) ++*at;
  return (struct text){start, *at - start};
}

static uint64_t read_operand(const struct maker *maker, const char **at) {
  struct text letters = read_word(at);
  uint64_t operand = letters.size ? 0 : ANY_OPERAND;
  for (size_t i = 0; i < letters.size; i++) operand |= operand_of_letter(maker, letters.data[i]);
  return operand;
}

static bool is_word(struct text word, const char *string) {
  return text_equals(word, text_of(string));
}

static unsigned role_named(struct text name) {
  if (is_word(name, "literal")) return ROLE_LITERAL;
  if (is_word(name, "constant")) return ROLE_CONSTANT;
  if (is_word(name, "reload")) return ROLE_RELOAD;
  if (is_word(name, "spill")) return ROLE_SPILL;
  return is_word(name, "rename") ? ROLE_RENAME : 0;
}

static void read_choice(struct maker *maker, const char **at) {
  struct text name = read_word(at);
  struct pattern_choice choice = {0};
  for (int i = 0; i < 2; i++) choice.operands[i] = read_operand(maker, at);
  if (is_word(name, "op")) name = text_of(templates_mnemonic(maker->ir));
  choice.roles = role_named(name);
  if (!choice.roles && !is_word(name, "any")) choice.name = shape_name(name.data, name.size);
  add_choice(maker, choice);
}

static void read_plain_step(struct maker *maker, const char *at) {
  unsigned flags = 0;
  read_choice(maker, &at);
  while (*at && *at != ';') {
    char sign = *at++;
    if (sign == '|') read_choice(maker, &at);
    if (sign == '?') flags |= OPTIONAL;
    if (sign == '*') flags |= OPTIONAL | REPEATED;
    if (sign == '~') flags |= PADDED;
  }
  end_step(maker, flags);
}

static void read_step(struct maker *maker, const char *step) {
  const char *rest = step;
  struct text word = read_word(&rest);
  if (*rest == '(') {
    add_call(maker, rest + 1);
  } else if (is_word(word, "left")) {
    add_operand_move(maker, maker->ir->left);
  } else if (is_word(word, "right")) {
    add_operand_move(maker, maker->ir->right);
  } else if (is_word(word, "result")) {
    add_result(maker);
  } else if (is_word(word, "guard")) {
    if (maker->ir->type & IR_IS_GUARD) read_plain_step(maker, "jcc");
  } else if (word.size) {
    read_plain_step(maker, step);
  }
}

bool pattern_make(struct pattern *pattern, const struct pattern_source *source, uint32_t reference,
                  const char *template) {
  const struct lj_ir *ir = trace_ir(source->trace, reference);
  struct maker maker = {pattern, source, reference, ir,
                        .result = ir->reg < IR_REGISTER_COUNT ? OPERAND(ir->reg) : 0};
  pattern->choice_count = pattern->step_count = 0;
  pattern->optional = pattern->repeated = pattern->padded = 0;
  /* A value is spilled where it is made. A call's second result has a reference of its own. */
  bool may_spill = ir->spill || trace_ir(source->trace, reference + 1)->operation == IR_HIOP;
  pattern->filler_roles = ROLE_RELOAD | (may_spill ? ROLE_SPILL : 0);
  /* These claim registers even if they need no instruction: a guard does for its snapshot. */
  pattern->may_be_all_filler = ir->spill || ir->type & IR_IS_GUARD || ir->operation == IR_USE;
  for (const char *step = template; step; step = strchr(step, ';')) {
    if (*step == ';') step++;
    read_step(&maker, step);
  }
  return !maker.is_too_long;
}

/* ---- Matching ---- */

static uint64_t skip_optional(const struct pattern *pattern, uint64_t steps) {
  for (uint64_t reached = steps; (reached = (reached & pattern->optional) << 1);) steps |= reached;
  return steps;
}

struct pattern_match pattern_begin(const struct pattern *pattern) {
  uint64_t next = skip_optional(pattern, 1), end = UINT64_C(1) << pattern->step_count;
  return (struct pattern_match){next, pattern->may_be_all_filler ? next & end : 0};
}

static bool fits(const struct pattern_choice *choice, const struct shape *shape) {
  return (!choice->name || choice->name == shape->name) && !(choice->roles & ~shape->roles) &&
         choice->operands[0] & shape->operands[0] && choice->operands[1] & shape->operands[1];
}

void pattern_advance(const struct pattern *pattern, struct pattern_match *match,
                     const struct shape *shape) {
  uint64_t taken = 0;
  for (unsigned i = 0; i < pattern->choice_count; i++) {
    const struct pattern_choice *choice = &pattern->choices[i];
    if (match->next >> choice->step & 1 && fits(choice, shape))
      taken |= UINT64_C(1) << choice->step;
  }
  uint64_t waiting = shape->roles & pattern->filler_roles ? match->padded : 0;
  match->next = skip_optional(pattern, taken << 1 | (taken & pattern->repeated) | waiting);
  match->padded =
      waiting | (taken & pattern->padded) << 1 | (match->next & UINT64_C(1) << pattern->step_count);
}
