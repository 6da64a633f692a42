#include "protocol/machine/instruction.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <stdio.h>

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

struct instruction instruction_decode(const void *bytes, size_t size, uint64_t address) {
  struct instruction result = {.address = address, .size = 1};
  struct decoded decoded;
  if (!decode(bytes, size, &decoded)) return result;
  result.valid = true;
  result.size = decoded.instruction.length;
  result.flow = flow_of(&decoded.instruction);
  classify_frame_use(&decoded, &result);
  for (size_t i = 0; i < decoded.instruction.operand_count_visible; i++) {
    const ZydisDecodedOperand *operand = &decoded.operands[i];
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
      ZydisCalcAbsoluteAddress(&decoded.instruction, operand, address, &result.target);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
      ZydisCalcAbsoluteAddress(&decoded.instruction, operand, address, &result.memory);
  }
  return result;
}

static ZyanStatus print_name(const ZydisFormatter *formatter, ZydisFormatterBuffer *buffer,
                             ZydisFormatterContext *context) {
  (void)formatter;
  ZyanString *string;
  ZyanStringView name;
  ZYAN_CHECK(ZydisFormatterBufferAppend(buffer, ZYDIS_TOKEN_SYMBOL));
  ZYAN_CHECK(ZydisFormatterBufferGetString(buffer, &string));
  ZYAN_CHECK(ZyanStringViewInsideBuffer(&name, context->user_data));
  return ZyanStringAppend(string, &name);
}

/* Such a number reads best with a sign; a large one, or a byte, is a mask or a tag and does not. */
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

static bool format(const struct decoded *decoded, uint64_t address, const char *name, char *text,
                   size_t text_size) {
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
  return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
      &formatter, &decoded->instruction, decoded->operands,
      decoded->instruction.operand_count_visible, text, text_size, address, (void *)name));
}

void instruction_format(const void *bytes, size_t size, uint64_t address, const char *name,
                        char *text, size_t text_size) {
  struct decoded decoded;
  bool done = decode(bytes, size, &decoded) &&
              (format(&decoded, address, name, text, text_size) ||
               format(&decoded, address, NULL, text, text_size)); /* the name was too long */
  if (!done) (void)snprintf(text, text_size, "db 0x%02x", *(const unsigned char *)bytes);
}
