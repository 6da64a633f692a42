#include "vm-plugin/machine/x86_64_decode.h"

#include <string.h>

enum { LONGEST = 15, REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1 };

/* What follows each opcode:
 *
 *   .  nothing       m  a ModRM byte            b  1 byte    B  ModRM and 1 byte
 *   x  not decoded   t  ModRM, more for `test`  w  2 bytes   Z  ModRM and 2 or 4
 *   p  a prefix      a  an address              z  2 or 4    v  2, 4 or 8 */
static const char operands[2][257] = {"mmmmbzxxmmmmbzxx"
                                      "mmmmbzxxmmmmbzxx"
                                      "mmmmbzpxmmmmbzpx"
                                      "mmmmbzpxmmmmbzpx"
                                      "xxxxxxxxxxxxxxxx"
                                      "................"
                                      "xxxmppppzZbBxxxx"
                                      "bbbbbbbbbbbbbbbb"
                                      "BZxBmmmmmmmmmmmm"
                                      "..........x....."
                                      "aaaa....bz......"
                                      "bbbbbbbbvvvvvvvv"
                                      "BBw.xxBZx.xxxxxx"
                                      "mmmmxxx.mmmmmmmm"
                                      "bbbbxxxxzzxbxxxx"
                                      "pxppx.tt..xx..mm",

                                      "xmxxx.xxxxxxxmxx"
                                      "mmmmmmmmmmmmmmmm"
                                      "xxxxxxxxmmmmmmmm"
                                      "x.xxxxxxxxxxxxxx"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "BBBBmmm.xxxxmmmm"
                                      "zzzzzzzzzzzzzzzz"
                                      "mmmmmmmmmmmmmmmm"
                                      "xx.mBmxxxxxmBmmm"
                                      "mmmmmmmmmxBmmmmm"
                                      "mmBmBBBm........"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmx"};

static int32_t take_number(const uint8_t **at, unsigned size) {
  int32_t number = size == 1 ? (int8_t)(*at)[0] : size == 2 ? (*at)[0] | (*at)[1] << 8 : 0;
  if (size == sizeof number) memcpy(&number, *at, sizeof number);
  *at += size;
  return number;
}

static const uint8_t *take_modrm(const uint8_t *at, struct decoded *decoded) {
  unsigned mode = *at >> 6, base = *at & 7, high = decoded->rex & REX_B ? 8 : 0;
  decoded->reg = (*at++ >> 3 & 7) | (decoded->rex & REX_R ? 8 : 0);
  if (mode == 3) {
    decoded->direct = (uint8_t)(base | high);
    return at;
  }
  bool has_sib = base == DECODED_RSP;
  bool has_index = has_sib && ((*at >> 3 & 7) != DECODED_RSP || decoded->rex & REX_X);
  if (has_sib) base = *at++ & 7;
  bool has_base = mode != 0 || base != DECODED_RBP;
  if (has_base && !has_index) decoded->base = (uint8_t)(base | high);
  if (!has_base && !has_sib) decoded->base = DECODED_RIP;
  decoded->displacement = take_number(&at, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
  return at;
}

/* Takes the opcode with its escape bytes, or its VEX or EVEX prefix. Returns as `operands` does. */
static char take_opcode(const uint8_t **at, struct decoded *decoded) {
  const uint8_t *code = *at;
  unsigned before = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;
  bool is_vector = before;
  if (is_vector) {
    decoded->map = before == 2 ? 1 : code[1] & 7;
  } else if (code[0] == 0x0f) {
    decoded->map = code[1] == 0x38 ? 2 : code[1] == 0x3a ? 3 : 1;
    before = decoded->map == 1 ? 1 : 2;
  }
  decoded->opcode = code[before];
  *at += before + 1;
  if (decoded->map > 1) return decoded->map == 3 ? 'B' : 'm';
  char kind = operands[decoded->map][decoded->opcode];
  if (!is_vector) return kind;
  if (!decoded->map || kind == 'z') return 'x';
  return (char)(kind == 'x' ? 'm' : kind);
}

bool decode_instruction(const uint8_t *code, struct decoded *decoded) {
  *decoded = (struct decoded){.direct = DECODED_NONE, .base = DECODED_NONE};
  const uint8_t *at = code;
  bool is_narrow = false, has_short_address = false;
  for (; at < code + LONGEST && operands[0][*at] == 'p'; at++) {
    is_narrow |= *at == 0x66;
    has_short_address |= *at == 0x67;
  }
  if (*at >> 4 == 4) decoded->rex = *at++;
  char kind = take_opcode(&at, decoded);
  if (kind == 'x' || kind == 'p') return false;
  decoded->reg = (decoded->opcode & 7) | (decoded->rex & REX_B ? 8 : 0);
  if (kind == 'm' || kind == 'B' || kind == 'Z' || kind == 't') at = take_modrm(at, decoded);

  unsigned word = is_narrow && !(decoded->rex & REX_W) ? 2 : 4, size = 0;
  if (kind == 'b' || kind == 'B') size = 1;
  if (kind == 'w') size = 2;
  if (kind == 'z' || kind == 'Z') size = word;
  if (kind == 'v') size = decoded->rex & REX_W ? 8 : word;
  if (kind == 'a') size = has_short_address ? 4 : 8;
  if (kind == 't' && (decoded->reg & 7) < 2) size = decoded->opcode & 1 ? word : 1;
  decoded->immediate = take_number(&at, size);
  decoded->size = (uint8_t)(at - code);
  return decoded->size <= LONGEST;
}
