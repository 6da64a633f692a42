#include "vm-plugin/hosts/luajit/declarations.h"

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

/* A variable of a `for` loop's own has a small number for a name. */
enum { FIRST_REAL_NAME = 7, LOOK_BACK = 8, NAME_MAX_SIZE = 256, OWNERS_MAX = 8 };

static uint32_t bytecode_at(const struct vm_function *function, uint32_t index) {
  return vm_u32(NULL, function_bytecode(function) + index * sizeof(uint32_t));
}

static uint64_t constant(const struct vm_function *function, unsigned index) {
  return vm_u64(NULL, function->prototype.constants - (index + 1) * SLOT);
}

static void add_constant(struct buffer *name, const struct vm_function *function, unsigned index) {
  const struct lj_string *string = (const struct lj_string *)constant(function, index);
  buffer_add(name, string + 1, string->size < NAME_MAX_SIZE ? string->size : NAME_MAX_SIZE);
}

/* Each variable is a name and two numbers: where it begins, after the one before, and its length.
 * Those alive at a bytecode have the slots from 0 up. */
static const char *local_name(const struct vm_function *function, uint32_t index, unsigned slot) {
  uint64_t from = function->prototype.variable_names;
  if (!from) return NULL;
  struct cursor list =
      cursor_over((const void *)from, function->address + function->prototype.size - from);
  for (uint64_t begins = 0; list.left && *list.at;) {
    const char *name = list.at;
    bool is_real = (unsigned char)*name >= FIRST_REAL_NAME;
    cursor_take(&list, is_real ? strnlen(name, list.left) + 1 : 1);
    begins += cursor_varint(&list);
    uint64_t ends = begins + cursor_varint(&list);
    if (begins > index) break;
    if (index < ends && slot-- == 0) return is_real ? name : NULL;
  }
  return NULL;
}

static void add_upvalue(struct buffer *name, const struct vm_function *function, unsigned index) {
  const char *at = (const char *)function->prototype.upvalue_names;
  while (at && index-- > 0) at += strlen(at) + 1;
  if (at) buffer_add_string(name, at);
}

/* The index of the bytecode shortly before `index` that filled a temporary slot, or 0. */
static uint32_t writer_of(const struct vm_function *function, uint32_t index, unsigned slot) {
  for (uint32_t back = 1; back < index && back <= LOOK_BACK; back++)
    if (bytecode_a(bytecode_at(function, index - back)) == slot) return index - back;
  return 0;
}

/* Adds the expression whose value is in `slot`, if it is as simple as a.b.c. */
static void add_owner(struct buffer *name, const struct vm_function *function, uint32_t index,
                      unsigned slot, unsigned depth) {
  const char *local = local_name(function, index, slot);
  uint32_t writer = local ? 0 : writer_of(function, index, slot);
  uint32_t bytecode = bytecode_at(function, writer);
  if (local) buffer_add_string(name, local);
  if (bytecode_op(bytecode) == OP_GGET) add_constant(name, function, bytecode_d(bytecode));
  if (bytecode_op(bytecode) == OP_UGET) add_upvalue(name, function, bytecode_d(bytecode));
  if (bytecode_op(bytecode) != OP_TGETS) return;
  if (depth < OWNERS_MAX) add_owner(name, function, writer, bytecode_b(bytecode), depth + 1);
  if (name->size) buffer_add_string(name, ".");
  add_constant(name, function, bytecode_c(bytecode));
}

static void add_field(struct buffer *name, const struct vm_function *outer, uint32_t index,
                      const struct vm_function *inner, unsigned key) {
  add_owner(name, outer, index, bytecode_b(bytecode_at(outer, index + 1)), 0);
  const char *first = inner->prototype.parameter_count ? local_name(inner, 1, 0) : NULL;
  if (name->size) buffer_add_string(name, first && strcmp(first, "self") == 0 ? ":" : ".");
  add_constant(name, outer, key);
}

/* The closure is made at `index`. */
static void find_name(struct buffer *name, const struct vm_function *outer, uint32_t index,
                      const struct vm_function *inner) {
  unsigned slot = bytecode_a(bytecode_at(outer, index));
  uint32_t store = bytecode_at(outer, index + 1);
  const char *local = local_name(outer, index + 1, slot);
  if (local) {
    buffer_add_string(name, local);
  } else if (bytecode_op(store) == OP_USETV && bytecode_d(store) == slot) {
    add_upvalue(name, outer, bytecode_a(store));
  } else if (bytecode_op(store) == OP_GSET && bytecode_a(store) == slot) {
    add_constant(name, outer, bytecode_d(store));
  } else if (bytecode_op(store) == OP_TSETS && bytecode_a(store) == slot) {
    add_field(name, outer, index, inner, bytecode_c(store));
  } else if (bytecode_op(store) == OP_TSETV && bytecode_a(store) == slot &&
             !local_name(outer, index, bytecode_c(store))) {
    /* Past 256 constants, a field's name goes through a slot. */
    uint32_t key = bytecode_at(outer, writer_of(outer, index, bytecode_c(store)));
    if (bytecode_op(key) == OP_KSTR) add_field(name, outer, index, inner, bytecode_d(key));
  }
}

void declarations_each(const struct vm_function *outer,
                       void (*visit)(void *context, const struct vm_function *function,
                                     const char *name),
                       void *context) {
  struct buffer name = {0};
  for (uint32_t index = 1; index + 1 < outer->prototype.bytecode_count; index++) {
    uint32_t bytecode = bytecode_at(outer, index);
    struct vm_function inner;
    if (bytecode_op(bytecode) != OP_FNEW ||
        !function_read(NULL, constant(outer, bytecode_d(bytecode)), &inner))
      continue;
    buffer_reset(&name);
    find_name(&name, outer, index, &inner);
    visit(context, &inner, buffer_string(&name));
    declarations_each(&inner, visit, context);
  }
  buffer_free(&name);
}
