#include "vm-plugin/kit/instructions.h"

enum { WORD_PREFIX = 0x66, DOUBLE_PREFIX = 0xf2, SINGLE_PREFIX = 0xf3, ESCAPE = 0x0f };
enum { REX = 0x40, REX_BASE = 1, REX_INDEX = 2, REX_WIDE = 8 };
enum { LONGEST_HEAD = 6 }; /* a prefix, REX, two bytes of opcode, ModRM and SIB */

/* What an opcode needs before it. */
enum need { NO_FLOAT_PREFIX, FLOAT_PREFIX, WIDE };

struct encoding {
  uint8_t kind, need, immediate_size;
};

static const struct encoding plain[256] = {
    [0x63] = {KNOWN_LOAD, WIDE, 0},
    [0x69] = {KNOWN_MULTIPLY, WIDE, 4},
    [0x6b] = {KNOWN_MULTIPLY, WIDE, 1},
    [0x88] = {KNOWN_STORE, NO_FLOAT_PREFIX, 0},
    [0x89] = {KNOWN_STORE, NO_FLOAT_PREFIX, 0},
    [0x8b] = {KNOWN_LOAD, NO_FLOAT_PREFIX, 0},
    [0xc6] = {KNOWN_STORE, NO_FLOAT_PREFIX, 1},
    [0xc7] = {KNOWN_STORE, NO_FLOAT_PREFIX, 4},
};

static const struct encoding escaped[256] = {
    [0x10] = {KNOWN_LOAD, FLOAT_PREFIX, 0},
    [0x11] = {KNOWN_STORE, FLOAT_PREFIX, 0},
    [0x51] = {KNOWN_FLOAT_ROOT, FLOAT_PREFIX, 0},
    [0x58] = {KNOWN_FLOAT_ADD, FLOAT_PREFIX, 0},
    [0x59] = {KNOWN_FLOAT_MULTIPLY, FLOAT_PREFIX, 0},
    [0x5c] = {KNOWN_FLOAT_SUBTRACT, FLOAT_PREFIX, 0},
    [0x5e] = {KNOWN_FLOAT_DIVIDE, FLOAT_PREFIX, 0},
    [0xaf] = {KNOWN_MULTIPLY, WIDE, 0},
    [0xb6] = {KNOWN_LOAD, NO_FLOAT_PREFIX, 0},
    [0xb7] = {KNOWN_LOAD, NO_FLOAT_PREFIX, 0},
    [0xbe] = {KNOWN_LOAD, NO_FLOAT_PREFIX, 0},
    [0xbf] = {KNOWN_LOAD, NO_FLOAT_PREFIX, 0},
};

static void read_memory_operand(const uint8_t *at, unsigned rex, struct known_instruction *known) {
  bool has_scale = (at[0] & 7) == BASE_RSP;
  unsigned base = at[has_scale] & 7;
  known->has_index = has_scale && ((at[1] >> 3 & 7) != BASE_RSP || rex & REX_INDEX);
  if (at[0] >> 6 || base != BASE_RBP) known->base = (int)(base + (rex & REX_BASE ? 8 : 0));
}

struct known_instruction known_instruction_at(struct text code, uint32_t offset) {
  static const struct known_instruction nothing;
  uint8_t head[LONGEST_HEAD] = {0};
  if (offset >= code.size) return nothing;
  memcpy(head, code.data + offset,
         code.size - offset < sizeof head ? code.size - offset : sizeof head);
  bool is_float = *head == DOUBLE_PREFIX || *head == SINGLE_PREFIX, is_word = *head == WORD_PREFIX;
  const uint8_t *at = head + (is_float || is_word);
  unsigned rex = (*at & 0xf0) == REX ? *at++ : 0;
  bool is_escaped = *at == ESCAPE;
  struct encoding encoding = is_escaped ? escaped[at[1]] : plain[at[0]];
  at += 1 + is_escaped;
  bool has_memory = *at >> 6 != 3;
  if (!encoding.kind || is_float != (encoding.need == FLOAT_PREFIX) ||
      (encoding.need == WIDE && !(rex & REX_WIDE)) || (encoding.kind <= KNOWN_STORE && !has_memory))
    return nothing;
  struct known_instruction known = {encoding.kind, offset + (uint32_t)(at - head),
                                    .base = BASE_NONE};
  known.end =
      known.operand + operand_size(at) +
      (is_word && !(rex & REX_WIDE) && encoding.immediate_size > 2 ? 2 : encoding.immediate_size);
  if (has_memory) read_memory_operand(at, rex, &known);
  return known.end <= code.size ? known : nothing;
}
