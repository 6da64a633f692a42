#include "vm-plugin/hosts/squeak/bytecodes.h"

#include <inttypes.h>

/* What the operand is. */
enum operand { NONE, NUMBER, CONSTANT, NAME, SPECIAL, TARGET, BLOCK };

/* How it is encoded. `index` is the opcode less the first of its form. */
enum encoding {
  INDEX,
  INDEX_LESS_1,
  INDEX_PLUS_1,
  LOW_4_BITS, /* of the opcode */
  BYTE,       /* the second */
  BYTE_7_BITS,
  BYTE_6_BITS,
  BYTE_5_BITS,
  THIRD_BYTE,
  TWO_BYTES, /* the second and the third, lowest first */
  V3_JUMP,   /* index and byte */
  V3_JUMP_BACK,
  V3_BLOCK_SIZE,
  EXTENDED_A, /* the second byte below that extension */
  EXTENDED_B,
  SISTA_SELECTOR,
  SISTA_BLOCK_SIZE
};

enum { RETURNS = 1, STORES_TEMPORARY = 2, CALLS_PRIMITIVE = 4 };

/* The opcodes from `first` up to the next form's. V3's 128 to 130 and 132 are divided further by
 * the top bits of their second byte, which `kind` has to equal. */
struct bytecode_form {
  uint8_t first, size;
  const char *name;
  enum operand operand;
  enum encoding encoding;
  enum marking marking;
  uint8_t flags, kind;
};

#define PLAIN(first, name)                                                                         \
  { first, 1, name, NONE, INDEX, MARKED_NEVER, 0, 0 }
#define RETURN(first, name, marking)                                                               \
  { first, 1, name, NONE, INDEX, marking, RETURNS, 0 }
#define FORM(first, size, name, operand, encoding, marking)                                        \
  { first, size, name, operand, encoding, MARKED_##marking, 0, 0 }
#define KIND(first, kind, name, operand, marking)                                                  \
  {                                                                                                \
    first, 2, name, operand, BYTE_6_BITS, MARKED_##marking,                                        \
        (first) == 129 && (kind) == 1 ? STORES_TEMPORARY : 0, kind                                 \
  }
#define ANYTHING(kind, name, operand)                                                              \
  { 132, 3, name, operand, THIRD_BYTE, MARKED_ALWAYS, 0, kind }
#define RETURNS_FROM(first)                                                                        \
  RETURN(first, "return: self", MARKED_IN_BLOCK),                                                  \
      RETURN((first) + 1, "return: true", MARKED_IN_BLOCK),                                        \
      RETURN((first) + 2, "return: false", MARKED_IN_BLOCK),                                       \
      RETURN((first) + 3, "return: nil", MARKED_IN_BLOCK),                                         \
      RETURN((first) + 4, "returnTop", MARKED_IN_BLOCK)
#define PUSHES_FROM(first)                                                                         \
  PLAIN(first, "self"), PLAIN((first) + 1, "pushConstant: true"),                                  \
      PLAIN((first) + 2, "pushConstant: false"), PLAIN((first) + 3, "pushConstant: nil")
/* Cog does ==, class and ~~ without a send. */
#define SPECIAL_SENDS_FROM(first)                                                                  \
  FORM(first, 1, "send:", SPECIAL, INDEX, ALWAYS), PLAIN((first) + 22, "send: =="),                \
      PLAIN((first) + 23, "send: class"), PLAIN((first) + 24, "send: ~~"), {                       \
    (first) + 25, 1, "send:", SPECIAL, INDEX, MARKED_ALWAYS, 0, 25                                 \
  }

static const struct bytecode_form v3_forms[] = {
    FORM(0, 1, "pushRcvr:", NUMBER, INDEX, NEVER),
    FORM(16, 1, "pushTemp:", NUMBER, INDEX, NEVER),
    FORM(32, 1, "pushConstant:", CONSTANT, INDEX, NEVER),
    FORM(64, 1, "pushLit:", NAME, INDEX, NEVER),
    FORM(96, 1, "popIntoRcvr:", NUMBER, INDEX, IF_CHECKED),
    FORM(104, 1, "popIntoTemp:", NUMBER, INDEX, NEVER),
    PUSHES_FROM(112),
    FORM(116, 1, "pushConstant:", NUMBER, INDEX_LESS_1, NEVER),
    RETURNS_FROM(120),
    RETURN(125, "blockReturn", MARKED_NEVER),
    PLAIN(126, NULL),
    KIND(128, 0, "pushRcvr:", NUMBER, NEVER),
    KIND(128, 1, "pushTemp:", NUMBER, NEVER),
    KIND(128, 2, "pushConstant:", CONSTANT, NEVER),
    KIND(128, 3, "pushLit:", NAME, NEVER),
    KIND(129, 0, "storeIntoRcvr:", NUMBER, IF_CHECKED),
    KIND(129, 1, "storeIntoTemp:", NUMBER, IF_CHECKED),
    KIND(129, 3, "storeIntoLit:", NAME, IF_CHECKED),
    KIND(130, 0, "popIntoRcvr:", NUMBER, IF_CHECKED),
    KIND(130, 1, "popIntoTemp:", NUMBER, IF_CHECKED),
    KIND(130, 3, "popIntoLit:", NAME, IF_CHECKED),
    FORM(131, 2, "send:", NAME, BYTE_5_BITS, ALWAYS),
    ANYTHING(0, "send:", NAME),
    ANYTHING(1, "superSend:", NAME),
    ANYTHING(2, "pushRcvr:", NUMBER),
    ANYTHING(3, "pushConstant:", CONSTANT),
    ANYTHING(4, "pushLit:", NAME),
    ANYTHING(5, "storeIntoRcvr:", NUMBER),
    ANYTHING(6, "popIntoRcvr:", NUMBER),
    ANYTHING(7, "storeIntoLit:", NAME),
    FORM(133, 2, "superSend:", NAME, BYTE_5_BITS, ALWAYS),
    FORM(134, 2, "send:", NAME, BYTE_6_BITS, ALWAYS),
    PLAIN(135, "pop"),
    PLAIN(136, "dup"),
    PLAIN(137, "pushThisContext"),
    FORM(138, 2, "pushArray:", NUMBER, BYTE_7_BITS, NEVER),
    {139, 3, "callPrimitive:", NUMBER, TWO_BYTES, MARKED_NEVER, CALLS_PRIMITIVE, 0},
    FORM(140, 3, "pushRemoteTemp:", NUMBER, BYTE, NEVER),
    FORM(141, 3, "storeIntoRemoteTemp:", NUMBER, BYTE, NEVER),
    FORM(142, 3, "popIntoRemoteTemp:", NUMBER, BYTE, NEVER),
    FORM(143, 4, "closure up to", BLOCK, V3_BLOCK_SIZE, NEVER),
    FORM(144, 1, "jumpTo:", TARGET, INDEX_PLUS_1, NEVER),
    FORM(152, 1, "jumpFalse:", TARGET, INDEX_PLUS_1, ALWAYS),
    FORM(160, 2, "jumpTo:", TARGET, V3_JUMP_BACK, ALWAYS),
    FORM(164, 2, "jumpTo:", TARGET, V3_JUMP, NEVER),
    FORM(168, 2, "jumpTrue:", TARGET, V3_JUMP, ALWAYS),
    FORM(172, 2, "jumpFalse:", TARGET, V3_JUMP, ALWAYS),
    SPECIAL_SENDS_FROM(176),
    FORM(208, 1, "send:", NAME, LOW_4_BITS, ALWAYS),
    {0}};

enum { SISTA_EXTEND_A = 224, SISTA_EXTEND_B = 225 };

static const struct bytecode_form sista_forms[] = {
    FORM(0, 1, "pushRcvr:", NUMBER, INDEX, NEVER),
    FORM(16, 1, "pushLit:", NAME, INDEX, NEVER),
    FORM(32, 1, "pushConstant:", CONSTANT, INDEX, NEVER),
    FORM(64, 1, "pushTemp:", NUMBER, INDEX, NEVER),
    PUSHES_FROM(76),
    FORM(80, 1, "pushConstant:", NUMBER, INDEX, NEVER),
    PLAIN(82, "pushThisContext"),
    PLAIN(83, "dup"),
    PLAIN(84, NULL),
    RETURNS_FROM(88),
    RETURN(93, "blockReturn: nil", MARKED_NEVER),
    RETURN(94, "blockReturn", MARKED_NEVER),
    PLAIN(95, "nop"),
    SPECIAL_SENDS_FROM(96),
    FORM(128, 1, "send:", NAME, LOW_4_BITS, ALWAYS),
    FORM(176, 1, "jumpTo:", TARGET, INDEX_PLUS_1, NEVER),
    FORM(184, 1, "jumpTrue:", TARGET, INDEX_PLUS_1, ALWAYS),
    FORM(192, 1, "jumpFalse:", TARGET, INDEX_PLUS_1, ALWAYS),
    FORM(200, 1, "popIntoRcvr:", NUMBER, INDEX, IF_CHECKED),
    FORM(208, 1, "popIntoTemp:", NUMBER, INDEX, NEVER),
    PLAIN(216, "pop"),
    FORM(217, 1, "trap", NONE, INDEX, ALWAYS),
    PLAIN(218, NULL),
    FORM(226, 2, "pushRcvr:", NUMBER, EXTENDED_A, NEVER),
    FORM(227, 2, "pushLit:", NAME, EXTENDED_A, NEVER),
    FORM(228, 2, "pushConstant:", CONSTANT, EXTENDED_A, NEVER),
    FORM(229, 2, "pushTemp:", NUMBER, BYTE, NEVER),
    PLAIN(230, NULL),
    FORM(231, 2, "pushArray:", NUMBER, BYTE_7_BITS, NEVER),
    FORM(232, 2, "pushConstant:", NUMBER, EXTENDED_B, NEVER),
    FORM(233, 2, "pushCharacter", NONE, BYTE, NEVER),
    FORM(234, 2, "send:", NAME, SISTA_SELECTOR, ALWAYS),
    FORM(235, 2, "superSend:", NAME, SISTA_SELECTOR, ALWAYS),
    FORM(236, 2, "inlinedPrimitive:", NUMBER, BYTE, ALWAYS),
    FORM(237, 2, "jumpTo:", TARGET, EXTENDED_B, ALWAYS),
    FORM(238, 2, "jumpTrue:", TARGET, EXTENDED_B, ALWAYS),
    FORM(239, 2, "jumpFalse:", TARGET, EXTENDED_B, ALWAYS),
    FORM(240, 2, "popIntoRcvr:", NUMBER, EXTENDED_A, IF_CHECKED),
    FORM(241, 2, "popIntoLit:", NAME, EXTENDED_A, IF_CHECKED),
    FORM(242, 2, "popIntoTemp:", NUMBER, BYTE, NEVER),
    FORM(243, 2, "storeIntoRcvr:", NUMBER, EXTENDED_A, IF_CHECKED),
    FORM(244, 2, "storeIntoLit:", NAME, EXTENDED_A, IF_CHECKED),
    {245, 2, "storeIntoTemp:", NUMBER, BYTE, MARKED_NEVER, STORES_TEMPORARY, 0},
    PLAIN(246, NULL),
    {248, 3, "callPrimitive:", NUMBER, TWO_BYTES, MARKED_NEVER, CALLS_PRIMITIVE, 0},
    FORM(249, 3, "pushFullClosure", NONE, BYTE, NEVER),
    FORM(250, 3, "closure up to", BLOCK, SISTA_BLOCK_SIZE, NEVER),
    FORM(251, 3, "pushRemoteTemp:", NUMBER, BYTE, NEVER),
    FORM(252, 3, "storeIntoRemoteTemp:", NUMBER, BYTE, NEVER),
    FORM(253, 3, "popIntoRemoteTemp:", NUMBER, BYTE, NEVER),
    PLAIN(254, NULL),
    {0}};

static const char *const special_selectors[] = {
    "+",   "-",       "<",      ">",    "<=",        ">=",    "=",       "~=",
    "*",   "/",       "\\\\",   "@",    "bitShift:", "//",    "bitAnd:", "bitOr:",
    "at:", "at:put:", "size",   "next", "nextPut:",  "atEnd", "==",      "class",
    "~~",  "value",   "value:", "do:",  "new",       "new:",  "x",       "y"};

/* NULL for an opcode that has no meaning. */
static const struct bytecode_form *form_of(bool is_sista, const uint8_t *bytes) {
  const struct bytecode_form *form = is_sista ? sista_forms : v3_forms, *found = NULL;
  for (; form->size && form->first <= bytes[0]; form++) {
    bool is_divided =
        !is_sista && (form->first == 132 || (form->first >= 128 && form->first <= 130));
    if (!is_divided)
      found = form;
    else if (form->first == bytes[0] && form->kind == bytes[1] >> (form->first == 132 ? 5 : 6))
      return form;
    else
      found = NULL;
  }
  return found && found->name ? found : NULL;
}

static int64_t operand_of(const struct bytecode_form *form, const uint8_t *bytes, int64_t a,
                          int64_t b) {
  int64_t index = bytes[0] - form->first;
  switch (form->encoding) {
  case INDEX: return index + form->kind;
  case INDEX_LESS_1: return index - 1;
  case INDEX_PLUS_1: return index + 1;
  case LOW_4_BITS: return index % 16;
  case BYTE: return bytes[1];
  case BYTE_7_BITS: return bytes[1] % 128;
  case BYTE_6_BITS: return bytes[1] % 64;
  case BYTE_5_BITS: return bytes[1] % 32;
  case THIRD_BYTE: return bytes[2];
  case TWO_BYTES: return bytes[1] + 256 * bytes[2];
  case V3_JUMP: return 256 * index + bytes[1];
  case V3_JUMP_BACK: return 256 * (index - 4) + bytes[1];
  case V3_BLOCK_SIZE: return 256 * bytes[2] + bytes[3];
  case EXTENDED_A: return 256 * a + bytes[1];
  case EXTENDED_B: return 256 * b + bytes[1];
  case SISTA_SELECTOR: return 32 * a + bytes[1] / 8;
  default: return 256 * b + bytes[2];
  }
}

bool bytecode_read(const struct bytecodes *all, uint32_t start, struct bytecode *bytecode) {
  enum { LONGEST = 4, EXTENSIONS_MOST = 6 };
  struct cursor cursor = cursor_over(all->bytes.data, all->bytes.size);
  cursor_take(&cursor, start);
  int64_t a = 0, b = 0;
  bool has_b = false;
  for (int i = 0; i < EXTENSIONS_MOST && all->is_sista && cursor.left; i++) {
    uint8_t opcode = (uint8_t)*cursor.at;
    if (opcode != SISTA_EXTEND_A && opcode != SISTA_EXTEND_B) break;
    cursor_take(&cursor, 1);
    uint8_t byte = cursor_u8(&cursor);
    if (opcode == SISTA_EXTEND_A) a = 256 * a + byte;
    if (opcode == SISTA_EXTEND_B) b = has_b ? 256 * b + byte : (int8_t)byte;
    has_b |= opcode == SISTA_EXTEND_B;
  }
  uint8_t bytes[LONGEST] = {0};
  memcpy(bytes, cursor.at, cursor.left < LONGEST ? cursor.left : LONGEST);
  const struct bytecode_form *form = form_of(all->is_sista, bytes);
  if (!form || form->size > cursor.left) return false;
  uint32_t end = (uint32_t)(all->bytes.size - cursor.left) + form->size;
  *bytecode = (struct bytecode){.form = form,
                                .start = start,
                                .end = end,
                                .next = end,
                                .operand = operand_of(form, bytes, a, b),
                                .marking = form->marking,
                                .is_jump = form->operand == TARGET,
                                .is_return = form->flags & RETURNS,
                                .makes_block = form->operand == BLOCK,
                                .stores_temporary = form->flags & STORES_TEMPORARY,
                                .calls_primitive = form->flags & CALLS_PRIMITIVE};
  if (!bytecode->is_jump && !bytecode->makes_block) return true;
  bytecode->operand += end;
  if (bytecode->makes_block) bytecode->next = (uint32_t)bytecode->operand;
  return bytecode->operand >= (bytecode->makes_block ? end : 0) &&
         bytecode->operand <= (int64_t)all->bytes.size;
}

static void print_literal(const struct bytecodes *all, const struct bytecode *bytecode,
                          struct buffer *text) {
  struct literal literal = {0};
  if ((uint64_t)bytecode->operand < all->literal_count) literal = all->literals[bytecode->operand];
  if (literal.integer)
    buffer_format(text, " %" PRId64, ((int64_t)literal.integer - 1) / 8);
  else if (bytecode->form->operand == NAME && literal.text.size)
    buffer_format(text, " %.*s", (int)literal.text.size, literal.text.data);
  buffer_format(text, " (literal %" PRId64 ")", bytecode->operand + 1);
}

void bytecode_print(const struct bytecodes *all, const struct bytecode *bytecode,
                    struct buffer *text) {
  buffer_format(text, "%" PRIu32 " ", all->first + bytecode->start);
  for (uint32_t at = bytecode->start; at < bytecode->end; at++)
    buffer_format(text, "%c%02X", at == bytecode->start ? '<' : ' ', (uint8_t)all->bytes.data[at]);
  buffer_format(text, "> %s", bytecode->form->name);
  switch (bytecode->form->operand) {
  case NONE: break;
  case NUMBER: buffer_format(text, " %" PRId64, bytecode->operand); break;
  case SPECIAL: buffer_format(text, " %s", special_selectors[bytecode->operand]); break;
  case TARGET: buffer_format(text, " %" PRId64, all->first + bytecode->operand); break;
  case BLOCK: buffer_format(text, " %" PRId64, all->first + bytecode->operand - 1); break;
  default: print_literal(all, bytecode, text);
  }
}
