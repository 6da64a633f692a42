#include "vm-plugin/hosts/luajit/callees.h"

enum {
  METATABLES_MAX = 8, /* in a chain of __index */
  EXPRESSION_MAX = 8, /* loads in one expression */
  JUMP_LOOK_BACK = 24 /* further than from an `or` to the end of an operand that we can follow */
};

static const struct lua_value UNKNOWN;

static bool burn(struct evaluator *evaluator) { return evaluator->fuel && evaluator->fuel--; }

static struct lua_value load(struct evaluator *evaluator, uint64_t place) {
  return (struct lua_value){vm_value(evaluator->memory, place), .place = place};
}

const char *builtin_name(struct memory *memory, uint64_t value) {
  struct vm_function function;
  bool is_read =
      value_is(value, TYPE_FUNCTION) && function_read(memory, value_object(value), &function);
  return is_read && function.builtin > BUILTIN_C ? layout.words[WORDS_BUILTIN][function.builtin]
                                                 : "";
}

/* ---- Tables ---- */

static uint64_t number_value(double number) {
  uint64_t value;
  memcpy(&value, &number, sizeof value);
  return value;
}

/* A field that is absent is nil. */
static struct lua_value raw_field(struct evaluator *evaluator, uint64_t address, uint64_t key) {
  struct lj_table table;
  if (!table_read(evaluator->memory, address, &table)) return UNKNOWN;
  if (value_is(key, TYPE_INTEGER)) key = number_value((int32_t)key);
  uint32_t hash;
  if (value_is(key, TYPE_STRING)) {
    hash = string_serial(evaluator->memory, value_object(key));
  } else if (key < value_tag(TYPE_INTEGER)) {
    double number;
    memcpy(&number, &key, sizeof number);
    if (number >= 0 && number < table.array_size && number == (uint32_t)number)
      return load(evaluator, table.array + (uint64_t)number * SLOT);
    hash = key_hash(key >> 32 << 33 | (uint32_t)key); /* without the sign */
  } else {
    return UNKNOWN;
  }
  struct lj_node node = {.next = table.nodes + (hash & table.node_mask) * sizeof node};
  for (uint64_t at; (at = node.next);) {
    if (!burn(evaluator) || !node_read(evaluator->memory, at, &node)) return UNKNOWN;
    if (node.key == key) return (struct lua_value){node.value, at, .key = key};
  }
  return (struct lua_value){.value = VALUE_NIL};
}

struct lua_value metamethod_of(struct evaluator *evaluator, uint64_t value, unsigned number) {
  uint64_t place = 0;
  if (value_is(value, TYPE_TABLE) || value_is(value, TYPE_USERDATA))
    place = value_object(value) + OFFSET_OF(table, metatable);
  if (value_is(value, TYPE_STRING)) place = evaluator->global + layout.string_metatable;
  if (value_is(value, TYPE_CDATA))
    place =
        evaluator->global + layout.string_metatable + (TYPE_CDATA - TYPE_STRING) * reference_size();
  uint64_t metatable = vm_reference(evaluator->memory, place);
  if (!metatable) return (struct lua_value){.value = value ? VALUE_NIL : 0};
  uint64_t name = vm_item(evaluator->memory, evaluator->global + layout.metamethod_names, number);
  return raw_field(evaluator, metatable, name | value_tag(TYPE_STRING));
}

/* Of a function or a userdata. */
static uint64_t environment(struct evaluator *evaluator, uint64_t object) {
  return vm_reference(evaluator->memory, object + OFFSET_OF(closure, environment)) |
         value_tag(TYPE_TABLE);
}

static struct lua_value field(struct evaluator *evaluator, uint64_t object, uint64_t key) {
  for (int i = 0; i < METATABLES_MAX && object && key; i++) {
    struct lua_value found = {.value = VALUE_NIL};
    if (value_is(object, TYPE_TABLE)) found = raw_field(evaluator, value_object(object), key);
    if (found.value != VALUE_NIL) return found;
    uint64_t next = metamethod_of(evaluator, object, metamethod_of_opcode(OP_TGETS)).value;
    if (next == VALUE_NIL) return found;
    /* A library of the FFI keeps the symbols that it has looked up in its environment. */
    if (is_builtin_named(evaluator->memory, next, "ffi.clib.__index"))
      next = environment(evaluator, value_object(object));
    object = value_is(next, TYPE_TABLE) ? next : 0;
  }
  return UNKNOWN;
}

/* ---- Expressions ---- */

uint32_t site_bytecode(struct evaluator *evaluator, const struct call_site *site, uint32_t index) {
  if (index >= site->function.prototype.bytecode_count || !burn(evaluator)) return 0;
  return memory_u32(evaluator->memory,
                    function_bytecode(&site->function) + index * sizeof(uint32_t));
}

static uint64_t string_constant(struct evaluator *evaluator, const struct call_site *site,
                                unsigned number) {
  return prototype_object(evaluator->memory, &site->function.prototype, number) |
         value_tag(TYPE_STRING);
}

static uint64_t upvalue_place(struct evaluator *evaluator, const struct call_site *site,
                              unsigned number) {
  uint64_t upvalue = vm_item(evaluator->memory, site->closure + SIZE_OF(closure), number);
  return vm_reference(evaluator->memory, upvalue + OFFSET_OF(upvalue, place));
}

static bool writes(uint32_t bytecode, unsigned slot) {
  unsigned mode = mode_of_a(layout.bytecode_modes[bytecode_op(bytecode)]);
  return mode == OPERAND_DESTINATION ? bytecode_a(bytecode) == slot
                                     : mode == OPERAND_BASE && bytecode_a(bytecode) <= slot;
}

/* The index of the last bytecode before `use` that fills a temporary slot, or 0. */
static uint32_t find_writer(struct evaluator *evaluator, const struct call_site *site, uint32_t use,
                            unsigned slot) {
  uint32_t writer = use ? use - 1 : 0;
  while (writer && evaluator->fuel && !writes(site_bytecode(evaluator, site, writer), slot))
    writer--;
  return evaluator->fuel ? writer : 0;
}

static struct lua_value parameter(struct evaluator *evaluator, const struct call_site *site,
                                  unsigned slot) {
  if (!site->caller || slot >= site->function.prototype.parameter_count) return UNKNOWN;
  for (uint32_t i = 1; i < site->function.prototype.bytecode_count; i++)
    if (writes(site_bytecode(evaluator, site, i), slot) || !evaluator->fuel) return UNKNOWN;
  return site_argument(evaluator, site->caller, slot);
}

/* What a slot held just before the bytecode `use`. Slots from `first_temporary` on have since been
 * overwritten. */
struct expression {
  struct evaluator *evaluator;
  const struct call_site *site;
  unsigned first_temporary;
  unsigned loads;
};

static struct lua_value evaluate(struct expression *whole, uint32_t use, unsigned slot);

/* The object that the bytecode at `index` takes a field from. */
static uint64_t evaluate_object(struct expression *whole, uint32_t index, uint32_t bytecode) {
  struct evaluator *evaluator = whole->evaluator;
  uint64_t object = evaluate(whole, index, bytecode_b(bytecode)).value;
  uint32_t before = site_bytecode(evaluator, whole->site, index - 1);
  bool is_method = bytecode_op(before) == OP_MOV && bytecode_d(before) == bytecode_b(bytecode) &&
                   bytecode_a(before) == whole->first_temporary + frame_header_slots() &&
                   bytecode_a(bytecode) == whole->first_temporary;
  if (object || !is_method) return object;
  evaluator->is_assumed = true;
  return evaluator->receiver;
}

/* In `a or b`, a jump leads past the writer. Gives the first such operand that is true, and nil if
 * there is none. Other conditions are not followed. */
static struct lua_value evaluate_alternatives(struct expression *whole, uint32_t writer,
                                              uint32_t use, unsigned slot) {
  struct evaluator *evaluator = whole->evaluator;
  uint32_t furthest = 0; /* that the jumps so far lead to, short of the writer */
  for (uint32_t at = writer > JUMP_LOOK_BACK ? writer - JUMP_LOOK_BACK : 1; at < writer; at++) {
    uint32_t jump = site_bytecode(evaluator, whole->site, at);
    uint32_t target = at + 1 + bytecode_d(jump) - JUMP_BIAS;
    if (bytecode_op(jump) != OP_JMP || target > use) continue;
    if (target <= writer) {
      if (target > furthest) furthest = target;
      continue;
    }
    uint32_t test = site_bytecode(evaluator, whole->site, at - 1);
    bool is_or = (bytecode_op(test) == OP_IST && bytecode_d(test) == slot) ||
                 (bytecode_op(test) == OP_ISTC && bytecode_a(test) == slot);
    if (!is_or || furthest > at) return UNKNOWN;
    /* The jumps before this one lead past it, so they are not met again. */
    struct lua_value operand = evaluate(whole, at - 1, bytecode_d(test));
    if (operand.value != VALUE_NIL && operand.value != VALUE_FALSE) return operand;
  }
  return evaluator->fuel ? (struct lua_value){.value = VALUE_NIL} : UNKNOWN;
}

static struct lua_value evaluate(struct expression *whole, uint32_t use, unsigned slot) {
  struct evaluator *evaluator = whole->evaluator;
  const struct call_site *site = whole->site;
  if (slot < whole->first_temporary)
    return site->base ? load(evaluator, site->base + slot * SLOT)
                      : parameter(evaluator, site, slot);
  uint32_t at = whole->loads++ < EXPRESSION_MAX ? find_writer(evaluator, site, use, slot) : 0;
  struct lua_value alternative = evaluate_alternatives(whole, at, use, slot);
  if (alternative.value != VALUE_NIL) return alternative;
  uint32_t bytecode = site_bytecode(evaluator, site, at), last = bytecode_d(bytecode);
  uint64_t key;
  switch (bytecode_op(bytecode)) {
  case OP_MOV: return evaluate(whole, at, last);
  case OP_KSTR: return (struct lua_value){.value = string_constant(evaluator, site, last)};
  case OP_KSHORT: return (struct lua_value){.value = number_value((int16_t)last)};
  case OP_UGET: return load(evaluator, upvalue_place(evaluator, site, last));
  case OP_GGET:
    return field(evaluator, environment(evaluator, site->closure),
                 string_constant(evaluator, site, last));
  case OP_TGETV: key = evaluate(whole, at, bytecode_c(bytecode)).value; break;
  case OP_TGETS: key = string_constant(evaluator, site, bytecode_c(bytecode)); break;
  case OP_TGETB: key = number_value(bytecode_c(bytecode)); break;
  default: return UNKNOWN;
  }
  struct lua_value found = field(evaluator, evaluate_object(whole, at, bytecode), key);
  found.is_key_computed = bytecode_op(bytecode) != OP_TGETS;
  return found;
}

/* ---- Calls ---- */

/* Begins an expression at the site, and returns whether that is a call that names its function's
 * slot. */
static bool begin_call(struct expression *whole, struct evaluator *evaluator,
                       const struct call_site *site) {
  uint32_t call = site_bytecode(evaluator, site, site->index);
  *whole = (struct expression){evaluator, site, bytecode_a(call), 0};
  return bytecode_op(call) >= OP_CALLM && bytecode_op(call) <= OP_CALLT;
}

/* The metamethod that an opcode calls for one operand. Indexing passes through tables to it. */
static struct lua_value metamethod_for(struct evaluator *evaluator, unsigned opcode,
                                       uint64_t operand) {
  bool is_indexing = opcode >= OP_GGET && opcode < OP_CALLM;
  struct lua_value found = metamethod_of(evaluator, operand, metamethod_of_opcode(opcode));
  for (int i = 0; is_indexing && i < METATABLES_MAX && value_is(found.value, TYPE_TABLE); i++)
    found = metamethod_of(evaluator, found.value, metamethod_of_opcode(opcode));
  return found;
}

/* A metamethod's frame lies above its caller's slots, so the operands are still there. Those of a
 * concatenation are not, and it begins with the last. */
static struct lua_value find_metamethod(struct evaluator *evaluator, const struct call_site *site,
                                        uint32_t bytecode) {
  unsigned opcode = bytecode_op(bytecode), modes = layout.bytecode_modes[opcode];
  if (opcode == OP_GGET || opcode == OP_GSET)
    return metamethod_for(evaluator, opcode, environment(evaluator, site->closure));
  struct lua_value found = {.value = VALUE_NIL};
  for (unsigned slot = bytecode_c(bytecode) + 1;
       opcode == OP_CAT && slot-- > bytecode_b(bytecode) && found.value == VALUE_NIL;) {
    struct expression operand = {evaluator, site, bytecode_b(bytecode), 0};
    found = metamethod_for(evaluator, opcode, evaluate(&operand, site->index, slot).value);
  }
  const struct {
    unsigned mode, slot;
  } operands[] = {{mode_of_b(modes), bytecode_b(bytecode)},
                  {mode_of_a(modes), bytecode_a(bytecode)},
                  {mode_of_last(modes), bytecode_last(modes, bytecode)}};
  for (size_t i = 0; i < sizeof operands / sizeof *operands && found.value == VALUE_NIL; i++) {
    uint64_t operand = vm_value(evaluator->memory, site->base + operands[i].slot * SLOT);
    if (operands[i].mode == OPERAND_VARIABLE && operand) /* the number 0 has none */
      found = metamethod_for(evaluator, opcode, operand);
  }
  return found.value == VALUE_NIL ? UNKNOWN : found;
}

struct lua_value site_callee(struct evaluator *evaluator, const struct call_site *site) {
  enum { ITERATOR_BELOW = 3 };
  struct expression whole;
  if (begin_call(&whole, evaluator, site))
    return evaluate(&whole, site->index, whole.first_temporary);
  uint32_t bytecode = site_bytecode(evaluator, site, site->index);
  if (!bytecode) return UNKNOWN;
  if (bytecode_op(bytecode) == OP_ITERC || bytecode_op(bytecode) == OP_ITERC + 1)
    return load(evaluator, site->base + (bytecode_a(bytecode) - ITERATOR_BELOW) * SLOT);
  return find_metamethod(evaluator, site, bytecode);
}

struct lua_value site_argument(struct evaluator *evaluator, const struct call_site *site,
                               unsigned number) {
  struct expression whole;
  uint32_t call = site_bytecode(evaluator, site, site->index);
  bool has_more = bytecode_op(call) == OP_CALLM || bytecode_op(call) == OP_CALLMT;
  if (!begin_call(&whole, evaluator, site) || number + !has_more >= bytecode_c(call))
    return UNKNOWN;
  return evaluate(&whole, site->index, whole.first_temporary + frame_header_slots() + number);
}

uint64_t site_callee_table(struct evaluator *evaluator, const struct call_site *site) {
  struct expression whole;
  if (!begin_call(&whole, evaluator, site)) return 0;
  uint32_t at = find_writer(evaluator, site, site->index, whole.first_temporary);
  uint32_t bytecode = site_bytecode(evaluator, site, at);
  if (bytecode_op(bytecode) != OP_TGETV ||
      evaluate_alternatives(&whole, at, site->index, whole.first_temporary).value != VALUE_NIL)
    return 0;
  uint64_t table = evaluate(&whole, at, bytecode_b(bytecode)).value;
  return value_is(table, TYPE_TABLE) ? value_object(table) : 0;
}

bool site_overwrites(struct evaluator *evaluator, const struct call_site *site, uint32_t bytecode,
                     struct lua_value value) {
  switch (bytecode_op(bytecode)) {
  case OP_USETV: return upvalue_place(evaluator, site, bytecode_a(bytecode)) == value.place;
  case OP_GSET: return string_constant(evaluator, site, bytecode_d(bytecode)) == value.key;
  case OP_TSETS: return string_constant(evaluator, site, bytecode_c(bytecode)) == value.key;
  default: return false;
  }
}
