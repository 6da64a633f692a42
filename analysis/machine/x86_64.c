#include "analysis/machine/instruction.h"

#include "protocol/base/privacy.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>

const uint16_t INSTRUCTION_ELF_MACHINE = EM_X86_64;

struct decoded {
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const void *bytes, size_t size, struct decoded *decoded) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  return ZYAN_SUCCESS(
      ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded->instruction, decoded->operands));
}

static enum flow flow_of(const ZydisDecodedInstruction *instruction) {
  switch (instruction->meta.category) {
  case ZYDIS_CATEGORY_CALL: return FLOW_CALL;
  case ZYDIS_CATEGORY_COND_BR: return FLOW_BRANCH;
  case ZYDIS_CATEGORY_UNCOND_BR: return FLOW_JUMP;
  case ZYDIS_CATEGORY_RET: return FLOW_RETURN;
  default: break;
  }
  ZydisMnemonic mnemonic = instruction->mnemonic;
  bool traps = mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_INT3 ||
               mnemonic == ZYDIS_MNEMONIC_HLT;
  return traps ? FLOW_TRAP : FLOW_NEXT;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name) {
  return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static void classify_frame_use(const struct decoded *decoded, struct instruction *result) {
  const ZydisDecodedOperand *operands = decoded->operands;
  bool to_stack_pointer = is_register(&operands[0], ZYDIS_REGISTER_RSP);
  switch (decoded->instruction.mnemonic) {
  case ZYDIS_MNEMONIC_ENDBR64:
  case ZYDIS_MNEMONIC_PUSH: result->sets_up = true; break;
  case ZYDIS_MNEMONIC_SUB:
  case ZYDIS_MNEMONIC_AND: result->sets_up = to_stack_pointer; break;
  case ZYDIS_MNEMONIC_MOV:
    result->sets_up = is_register(&operands[0], ZYDIS_REGISTER_RBP) &&
                      is_register(&operands[1], ZYDIS_REGISTER_RSP);
    result->tears_down = to_stack_pointer;
    break;
  case ZYDIS_MNEMONIC_ADD:
  case ZYDIS_MNEMONIC_LEA: result->tears_down = to_stack_pointer; break;
  case ZYDIS_MNEMONIC_POP:
  case ZYDIS_MNEMONIC_LEAVE:
  case ZYDIS_MNEMONIC_RET: result->tears_down = true; break;
  default: break;
  }
}

static void classify_ways(const struct decoded *decoded, struct instruction *result) {
  const ZydisDecodedInstruction *instruction = &decoded->instruction;
  ZydisMnemonic mnemonic = instruction->mnemonic;
  result->repeats = instruction->attributes &
                    (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
  result->is_padding = mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3;
  result->is_system_call = mnemonic == ZYDIS_MNEMONIC_SYSCALL;
  result->is_copy = instruction->meta.category == ZYDIS_CATEGORY_DATAXFER;
  if (mnemonic == ZYDIS_MNEMONIC_LEA) result->table = result->memory;
  for (size_t i = 0; i < instruction->operand_count_visible; i++) {
    const ZydisDecodedOperand *operand = &decoded->operands[i];
    bool is_indexed = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base != ZYDIS_REGISTER_RSP)
      result->is_copy = false;
    if (is_indexed && !operand->mem.base && operand->mem.scale == sizeof(uint64_t))
      result->table = (uint64_t)operand->mem.disp.value;
    if (result->flow == FLOW_JUMP)
      result->is_computed_jump = is_indexed || operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
  }
}

static struct instruction describe(const struct decoded *decoded, uint64_t address) {
  struct instruction result = {
      .address = address, .size = decoded->instruction.length, .valid = true};
  result.flow = flow_of(&decoded->instruction);
  classify_frame_use(decoded, &result);
  for (size_t i = 0; i < decoded->instruction.operand_count_visible; i++) {
    const ZydisDecodedOperand *operand = &decoded->operands[i];
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
      ZydisCalcAbsoluteAddress(&decoded->instruction, operand, address, &result.target);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
      ZydisCalcAbsoluteAddress(&decoded->instruction, operand, address, &result.memory);
  }
  classify_ways(decoded, &result);
  return result;
}

struct instruction instruction_decode(const void *bytes, size_t size, uint64_t address) {
  struct decoded decoded;
  return decode(bytes, size, &decoded) ? describe(&decoded, address)
                                       : (struct instruction){.address = address, .size = 1};
}

bool instruction_ends_call(const char *bytes, size_t size) {
  for (size_t length = 2; length <= size && length <= ZYDIS_MAX_INSTRUCTION_LENGTH; length++) {
    struct instruction found = instruction_decode(bytes + size - length, length, 0);
    if (found.flow == FLOW_CALL && found.size == length) return true;
  }
  return false;
}

static bool may_be_address(const struct decoded *decoded) {
  enum { LEAST_ADDRESS = 1 << 20 };
  const struct ZydisDecodedInstructionRawImm_ *raw = decoded->instruction.raw.imm;
  if (raw->is_relative) return flow_of(&decoded->instruction) != FLOW_BRANCH;
  return raw->value.s >= LEAST_ADDRESS || raw->value.s <= -LEAST_ADDRESS;
}

/* An immediate is the last part of its instruction. */
bool instruction_is_relocated(const void *before, const void *after, size_t size) {
  struct decoded first, second;
  return decode(before, size, &first) && decode(after, size, &second) &&
         first.instruction.raw.imm->size >= 32 &&
         memcmp(before, after, first.instruction.raw.imm->offset) == 0 && may_be_address(&first) &&
         may_be_address(&second);
}

static bool writes(const struct decoded *decoded, ZydisRegister name) {
  for (size_t i = 0; i < decoded->instruction.operand_count_visible; i++) {
    const ZydisDecodedOperand *operand = &decoded->operands[i];
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) == name)
      return true;
  }
  return false;
}

static struct stack_effect effect_of_writing_sp(const struct decoded *decoded) {
  const ZydisDecodedOperand *source = &decoded->operands[1];
  ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
  bool is_constant = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  if (is_constant && mnemonic == ZYDIS_MNEMONIC_ADD)
    return (struct stack_effect){.growth = (int32_t)source->imm.value.s};
  if (is_constant && mnemonic == ZYDIS_MNEMONIC_SUB)
    return (struct stack_effect){.growth = (int32_t)-source->imm.value.s};
  if (mnemonic == ZYDIS_MNEMONIC_MOV && is_register(source, ZYDIS_REGISTER_RBP))
    return (struct stack_effect){.sp = SP_FROM_FP};
  ZydisRegister base =
      mnemonic == ZYDIS_MNEMONIC_LEA && !source->mem.index ? source->mem.base : ZYDIS_REGISTER_NONE;
  if (base != ZYDIS_REGISTER_RSP && base != ZYDIS_REGISTER_RBP)
    return (struct stack_effect){.sp = SP_LOST};
  return (struct stack_effect){base == ZYDIS_REGISTER_RBP ? SP_FROM_FP : SP_KEPT,
                               .growth = (int32_t)source->mem.disp.value};
}

static struct stack_effect effect_of(const struct decoded *decoded) {
  enum { WORD = sizeof(uint64_t) };
  bool is_fp = decoded->instruction.operand_count_visible &&
               is_register(&decoded->operands[0], ZYDIS_REGISTER_RBP);
  if (writes(decoded, ZYDIS_REGISTER_RSP)) return effect_of_writing_sp(decoded);
  switch (decoded->instruction.mnemonic) {
  case ZYDIS_MNEMONIC_PUSH:
  case ZYDIS_MNEMONIC_PUSHFQ:
    return (struct stack_effect){.fp = is_fp ? FP_PUSHED : FP_KEPT, -WORD};
  case ZYDIS_MNEMONIC_POP:
  case ZYDIS_MNEMONIC_POPFQ: return (struct stack_effect){.fp = is_fp ? FP_POPPED : FP_KEPT, WORD};
  case ZYDIS_MNEMONIC_LEAVE: return (struct stack_effect){SP_FROM_FP, FP_POPPED, .growth = WORD};
  case ZYDIS_MNEMONIC_HLT: return (struct stack_effect){.halts = true};
  case ZYDIS_MNEMONIC_MOV:
    if (is_fp && is_register(&decoded->operands[1], ZYDIS_REGISTER_RSP))
      return (struct stack_effect){.fp = FP_FROM_SP};
    break;
  default: break;
  }
  return (struct stack_effect){.fp = writes(decoded, ZYDIS_REGISTER_RBP) ? FP_LOST : FP_KEPT};
}

struct instruction instruction_decode_effect(const void *bytes, size_t size, uint64_t address,
                                             struct stack_effect *effect) {
  struct decoded decoded;
  bool is_valid = decode(bytes, size, &decoded);
  *effect = is_valid ? effect_of(&decoded) : (struct stack_effect){0};
  return is_valid ? describe(&decoded, address)
                  : (struct instruction){.address = address, .size = 1};
}

static bool immediate_may_be_data(const struct decoded *decoded, size_t index) {
  const struct ZydisDecodedInstructionRawImm_ *raw = &decoded->instruction.raw.imm[index];
  if (!raw->size || raw->is_relative || is_register(&decoded->operands[0], ZYDIS_REGISTER_RSP))
    return false;
  unsigned unused_bits = 64U - raw->size;
  return !number_is_too_small_to_hide((int64_t)(raw->value.u << unused_bits) >> unused_bits);
}

static bool displacement_may_be_data(const struct decoded *decoded) {
  if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_LEA) return false;
  ZydisRegister base = decoded->operands[1].mem.base;
  return base != ZYDIS_REGISTER_RSP && base != ZYDIS_REGISTER_RIP &&
         !number_is_too_small_to_hide(decoded->instruction.raw.disp.value);
}

void instruction_erase_data(void *bytes, size_t size) {
  struct decoded decoded;
  if (!decode(bytes, size, &decoded)) return;
  const ZydisDecodedInstructionRaw *raw = &decoded.instruction.raw;
  for (size_t i = 0; i < 2; i++)
    if (immediate_may_be_data(&decoded, i))
      memset((char *)bytes + raw->imm[i].offset, '?', raw->imm[i].size / 8);
  if (displacement_may_be_data(&decoded))
    memset((char *)bytes + raw->disp.offset, '?', raw->disp.size / 8);
}

static ZyanStatus print_text(ZydisFormatterBuffer *buffer, const char *text) {
  ZyanString *string;
  ZyanStringView view;
  ZYAN_CHECK(ZydisFormatterBufferAppend(buffer, ZYDIS_TOKEN_SYMBOL));
  ZYAN_CHECK(ZydisFormatterBufferGetString(buffer, &string));
  ZYAN_CHECK(ZyanStringViewInsideBuffer(&view, text));
  return ZyanStringAppend(string, &view);
}

static ZyanStatus print_mark(const ZydisFormatter *formatter, ZydisFormatterBuffer *buffer,
                             ZydisFormatterContext *context) {
  (void)formatter;
  const ZydisDecodedOperand *operand = context->operand;
  bool is_added =
      operand->type == ZYDIS_OPERAND_TYPE_MEMORY && (operand->mem.base || operand->mem.index);
  return print_text(buffer, is_added ? "+?" : "?");
}

static ZyanStatus print_name(const ZydisFormatter *formatter, ZydisFormatterBuffer *buffer,
                             ZydisFormatterContext *context) {
  (void)formatter;
  return print_text(buffer, context->user_data);
}

/* A small negative immediate is shown with its sign. A large one, or a byte, is a mask or a tag. */
static bool has_small_negative(const struct decoded *decoded) {
  if (decoded->instruction.operand_width == 8) return false;
  for (size_t i = 0; i < decoded->instruction.operand_count_visible; i++) {
    const ZydisDecodedOperand *operand = &decoded->operands[i];
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_signed &&
        operand->imm.value.s < 0 && operand->imm.value.s >= INT16_MIN)
      return true;
  }
  return false;
}

static bool format(const struct decoded *decoded, uint64_t address, const char *name,
                   bool hides_data, char *text, size_t text_size) {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  if (has_small_negative(decoded))
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_SIGNEDNESS,
                              ZYDIS_SIGNEDNESS_AUTO);
  static const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                    ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                    ZYDIS_FORMATTER_PROP_IMM_PADDING};
  for (size_t i = 0; i < sizeof paddings / sizeof *paddings; i++)
    ZydisFormatterSetProperty(&formatter, paddings[i], ZYDIS_PADDING_DISABLED);
  if (name) formatter.func_print_address_abs = print_name;
  if (hides_data && (immediate_may_be_data(decoded, 0) || immediate_may_be_data(decoded, 1)))
    formatter.func_print_imm = print_mark;
  if (hides_data && displacement_may_be_data(decoded))
    formatter.func_print_disp = formatter.func_print_address_abs = print_mark;
  return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
      &formatter, &decoded->instruction, decoded->operands,
      decoded->instruction.operand_count_visible, text, text_size, address, (void *)name));
}

void instruction_format(const void *bytes, size_t size, uint64_t address, const char *name,
                        bool hides_data, char *text, size_t text_size) {
  struct decoded decoded;
  bool done =
      decode(bytes, size, &decoded) &&
      (format(&decoded, address, name, hides_data, text, text_size) ||
       format(&decoded, address, NULL, hides_data, text, text_size)); /* the name was too long */
  if (!done) (void)snprintf(text, text_size, "db 0x%02x", *(const unsigned char *)bytes);
}
