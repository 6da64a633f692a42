/* Searches a function's bytes without decoding them. Bytes that only look like such an instruction
 * give no size or a wrong one, so the caller checks what it finds there. */
#include "protocol/base/containers.h"
#include "vm-plugin/machine/machine.h"

enum {
  FUNCTION_MOST = 32 << 10,
  PIECE = 1024,
  LONGEST = 7,         /* of the instructions that are looked for */
  RESERVE_REACH = 96,  /* from one instruction of the prolog to the next */
  PROBED_STEP = 0x1000 /* a large frame may be reserved a page at a time */
};

#define BEGINS(bytes, literal) (memcmp(bytes, literal, sizeof(literal) - 1) == 0)

/* What `sub rsp, NUMBER` or `add rsp, -128` reserves; else 0. */
static uint32_t reserved_by(const uint8_t *at) {
  uint32_t size = 0;
  if (BEGINS(at, "\x48\x83\xec") && at[3] <= INT8_MAX) size = at[3];
  if (BEGINS(at, "\x48\x83\xc4\x80")) size = 128;
  if (BEGINS(at, "\x48\x81\xec")) memcpy(&size, at + 3, sizeof size);
  return size;
}

/* `and rsp, NUMBER`, `sub rsp, REGISTER`, or `mov rsp, REGISTER` other than the epilog's. */
static bool varies_frame(const uint8_t *at) {
  bool is_into_rsp = (at[0] == 0x48 || at[0] == 0x4c) && (at[2] & 0xc7) == 0xc4;
  return BEGINS(at, "\x48\x83\xe4") || BEGINS(at, "\x48\x81\xe4") ||
         (is_into_rsp && (at[1] == 0x29 || at[1] == 0x89) && !BEGINS(at, "\x48\x89\xec"));
}

bool machine_locals_size(struct memory *memory, uint64_t start, uint64_t end, uint64_t *size) {
  bool has_frame = false;
  uint64_t prolog_end = 0;
  *size = 0;
  if (end - start > FUNCTION_MOST) return false;
  for (uint64_t piece = start; piece < end; piece += PIECE) {
    uint8_t code[PIECE + LONGEST] = {0};
    if (!memory_read(memory, piece, code, minimum(end - piece, sizeof code))) return false;
    for (size_t i = 0; i < PIECE && piece + i < end; i++) {
      if (varies_frame(code + i)) return false;
      if (!has_frame && BEGINS(code + i, "\x48\x89\xe5")) { /* mov rbp, rsp */
        has_frame = true;
        prolog_end = piece + i + RESERVE_REACH;
      }
      uint32_t reserved = piece + i < prolog_end ? reserved_by(code + i) : 0;
      if (reserved) prolog_end = reserved == PROBED_STEP ? piece + i + RESERVE_REACH : 0;
      *size += reserved;
    }
  }
  return has_frame;
}
