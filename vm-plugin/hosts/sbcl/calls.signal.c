#include "vm-plugin/hosts/sbcl/calls.h"

#include "vm-plugin/kit/instructions.h"

#include <string.h>

enum {
  REX_W = 0x48,
  REX_WB = 0x49,
  REX_B = 0x41,
  CALL_RELATIVE = 0xe8,
  CALL_OR_PUSH = 0xff, /* by the middle bits of the next byte */
  LOAD = 0x8b,
  LOAD_EAX = 0xb8,
  RETURN = 0xc3,
  CLEAR_CARRY = 0xf8,
  SET_CARRY = 0xf9,
  MIDDLE_BITS = 0x38,
  MIDDLE_CALL = 0x10,
  MIDDLE_RAX = 0x00,
  LONGEST_CALL = 7,
  MOVE_SIZE = 3
};

static const uint8_t *middle_of(const struct window *window) {
  return (const uint8_t *)window + WINDOW_REACH;
}

unsigned call_size_before(const struct window *window) {
  const uint8_t *end = middle_of(window);
  for (unsigned size = LONGEST_CALL; size >= 2; size--) {
    const uint8_t *at = end - size;
    if (size == 5 && *at == CALL_RELATIVE) return size;
    if (*at != CALL_OR_PUSH || (at[1] & MIDDLE_BITS) != MIDDLE_CALL ||
        1 + operand_size(at + 1) != size)
      continue;
    /* Only a base of r12 or r13 is in use; before any other, that byte ends an instruction. */
    return size + (at[-1] == REX_B && (at[1] & 6) == 4);
  }
  return 0;
}

static bool sets_frame_pointer(const uint8_t *at) {
  return (at[0] == REX_W || at[0] == REX_WB) && at[1] == LOAD && (at[2] & 0xf8) == 0xe8;
}

static unsigned size_of_rax_load(const uint8_t *at) {
  if (at[0] == LOAD_EAX) return 5;
  bool is_load =
      (at[0] == REX_W || at[0] == REX_WB) && at[1] == LOAD && (at[2] & MIDDLE_BITS) == MIDDLE_RAX;
  return is_load ? 2 + operand_size(at + 2) : 0;
}

bool call_has_new_frame(const struct window *window, unsigned back) {
  const uint8_t *at = middle_of(window) - back;
  if (sets_frame_pointer(at - MOVE_SIZE)) return true;
  for (unsigned size = 3; size <= 8; size++)
    if (sets_frame_pointer(at - size - MOVE_SIZE) && size_of_rax_load(at - size) == size)
      return true;
  return false;
}

enum phase call_phase(const struct window *window) {
  const uint8_t *at = window->after;
  if (BEGINS(at, "\x8f\x45\x08")) return PHASE_ENTERING;           /* pop [rbp+8] */
  if (BEGINS(at, "\xff\x73\xf8\xc3")) return PHASE_RETURNING_MANY; /* push [rbx-8]; ret */
  at += *at == CLEAR_CARRY || *at == SET_CARRY;
  return *at == RETURN ? PHASE_RETURNING : PHASE_BODY;
}

static int32_t four_bytes(const uint8_t *at) {
  int32_t value;
  memcpy(&value, at, sizeof value);
  return value;
}

uint32_t call_frame_size(const uint8_t *instructions, unsigned size) {
  for (const uint8_t *at = instructions; at + 7 <= instructions + size; at++) {
    if (BEGINS(at, "\x48\x8d\x65")) return (uint32_t)(0x100 - at[3]); /* lea rsp, [rbp-SIZE] */
    if (BEGINS(at, "\x48\x8d\xa5")) return 0 - (uint32_t)four_bytes(at + 3);
  }
  return 0;
}

int64_t call_wrapper_size(const struct window *window) {
  const uint8_t *at = window->after;
  if (!BEGINS(at, "\x48\x8b\xe5\x5d") && *at != 0xc9) return -1; /* either form of leave */
  for (; at + 8 <= window->after + WINDOW_REACH; at++) {
    if (BEGINS(at, "\x48\x83\xc4") && at[4] == RETURN) return at[3]; /* add rsp, SIZE; ret */
    if (BEGINS(at, "\x48\x81\xc4") && at[7] == RETURN) return four_bytes(at + 3);
  }
  return -1;
}
