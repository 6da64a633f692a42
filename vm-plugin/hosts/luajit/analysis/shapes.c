#include "vm-plugin/hosts/luajit/analysis/shapes.h"

#include "protocol/base/containers.h"

#include <Zydis/Zydis.h>

#define NAME(literal) shape_name(literal, sizeof(literal) - 1)

static uint32_t family_of(const ZydisDecodedInstruction *instruction) {
  if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR) return NAME("jcc");
  if (instruction->meta.category == ZYDIS_CATEGORY_CMOV) return NAME("cmov");
  if (instruction->meta.category == ZYDIS_CATEGORY_CONVERT) return NAME("cvt");
  switch (instruction->mnemonic) {
  case ZYDIS_MNEMONIC_MOVAPS:
  case ZYDIS_MNEMONIC_MOVSD:
  case ZYDIS_MNEMONIC_MOVSS: return NAME("mov");
  case ZYDIS_MNEMONIC_MOVSX:
  case ZYDIS_MNEMONIC_MOVSXD:
  case ZYDIS_MNEMONIC_MOVZX: return NAME("movx");
  default: break;
  }
  const char *name = ZydisMnemonicGetString(instruction->mnemonic);
  return shape_name(name, strlen(name));
}

static uint64_t register_operand(ZydisRegister name) {
  if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_XMM15)
    return OPERAND(XMM0 + name - ZYDIS_REGISTER_XMM0);
  ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  bool is_general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
  return is_general ? OPERAND(whole - ZYDIS_REGISTER_RAX) : OPERAND_OTHER;
}

/* With GC64, LuaJIT keeps the address of its own state in r14. */
static uint64_t memory_operand(ZydisRegister base, bool is_narrow) {
  if (base == ZYDIS_REGISTER_RSP) return OPERAND_STACK;
  bool is_fixed = (base == ZYDIS_REGISTER_R14 && !is_narrow) || base == ZYDIS_REGISTER_RIP ||
                  base == ZYDIS_REGISTER_NONE;
  return is_fixed ? OPERAND_GLOBAL : OPERAND_HEAP;
}

static uint64_t operand_of(const ZydisDecodedOperand *operand, bool is_narrow) {
  switch (operand->type) {
  case ZYDIS_OPERAND_TYPE_REGISTER: return register_operand(operand->reg.value);
  case ZYDIS_OPERAND_TYPE_MEMORY: return memory_operand(operand->mem.base, is_narrow);
  case ZYDIS_OPERAND_TYPE_IMMEDIATE: return OPERAND_IMMEDIATE;
  default: return OPERAND_OTHER;
  }
}

static unsigned roles_of(const struct shape *shape, ZydisMnemonic mnemonic) {
  uint64_t to = shape->operands[0], from = shape->operands[1];
  bool moves = shape->name == NAME("mov");
  if (!(to & OPERAND_REGISTERS))
    return moves && to == OPERAND_STACK && from & OPERAND_REGISTERS ? ROLE_SPILL : 0;
  bool clears = (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_XORPS) && to == from;
  if (clears || (moves && from == OPERAND_IMMEDIATE) ||
      (mnemonic == ZYDIS_MNEMONIC_LEA && from == OPERAND_GLOBAL))
    return ROLE_LITERAL | ROLE_CONSTANT | ROLE_RELOAD;
  if (moves && from == OPERAND_GLOBAL) return ROLE_CONSTANT | ROLE_RELOAD;
  if (moves && from == OPERAND_STACK) return ROLE_RELOAD;
  return moves && from & OPERAND_REGISTERS ? ROLE_RENAME : 0;
}

static void note_registers(struct shape *shape, const ZydisDecodedOperand *operand) {
  if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
    shape->read |= register_operand(operand->mem.base) | register_operand(operand->mem.index);
  if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER) return;
  uint32_t reg = register_operand(operand->reg.value);
  bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
  /* These write half of a register, and nothing looks at the other half. */
  bool only_writes = is_written && (shape->name == NAME("cvt") || shape->name == NAME("sqrtsd") ||
                                    shape->name == NAME("roundsd") || shape->name == NAME("mov"));
  if (is_written) shape->written |= reg;
  if (operand->actions & ZYDIS_OPERAND_ACTION_READ && !only_writes &&
      !(shape->roles & ROLE_LITERAL))
    shape->read |= reg;
}

/* Returns the instruction's size. */
static size_t decode(const ZydisDecoder *decoder, struct text code, bool is_narrow,
                     struct shape *shape) {
  ZydisDecoderContext context;
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[2];
  shape->name = NAME("invalid");
  shape->operands[0] = shape->operands[1] = OPERAND_OTHER;
  if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(decoder, &context, code.data + shape->offset,
                                                code.size - shape->offset, &instruction)))
    return 1;
  uint8_t count = minimum(instruction.operand_count_visible, 2);
  if (ZYAN_FAILED(ZydisDecoderDecodeOperands(decoder, &context, &instruction, operands, count)))
    return 1;
  for (size_t i = 0; i < count; i++) shape->operands[i] = operand_of(&operands[i], is_narrow);
  shape->name = family_of(&instruction);
  shape->roles = roles_of(shape, instruction.mnemonic);
  for (size_t i = 0; i < count; i++) note_registers(shape, &operands[i]);
  if (shape->name == NAME("call")) shape->written = UINT32_MAX;
  return instruction.length;
}

static bool sets(const struct shape *shape, unsigned reg) {
  return shape->roles & ROLE_LITERAL && shape->operands[0] == OPERAND(reg);
}

/* A call may be preceded by its target in rax, or by the count of its variable arguments in al. Any
 * other instruction reaches a distant address through r14, which is then set back. */
static void add_joined(struct buffer *shapes, struct shape shape, bool is_narrow) {
  size_t count = ITEM_COUNT(*shapes, struct shape);
  struct shape *before = ITEMS(*shapes, struct shape);
  size_t joined = 0;
  if (count >= 1 && shape.name == NAME("call") && sets(&before[count - 1], RAX)) {
    joined = 1;
  } else if (!is_narrow && count >= 2 && sets(&shape, R14) && sets(&before[count - 2], R14)) {
    joined = 2;
    shape = before[count - 1];
  }
  if (joined) shape.offset = before[count - joined].offset;
  shapes->size -= joined * sizeof shape;
  buffer_add(shapes, &shape, sizeof shape);
}

void shapes_decode(struct text code, bool is_narrow, struct buffer *shapes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  for (size_t offset = 0; offset < code.size;) {
    struct shape shape = {.offset = offset};
    offset += decode(&decoder, code, is_narrow, &shape);
    add_joined(shapes, shape, is_narrow);
  }
  uint32_t live = 0;
  for (size_t i = ITEM_COUNT(*shapes, struct shape); i-- > 0;) {
    struct shape *shape = &ITEMS(*shapes, struct shape)[i];
    if (live & shape->operands[1]) shape->roles &= ~ROLE_RENAME;
    live = (live & ~shape->written) | shape->read;
  }
}
