#include "vm-plugin/machine/frames.h"

enum { PROLOG_REACH = 64, PROLOG_SIZE = 4, EPILOG_REACH = 14, LEAF_REACH = 256, LONGEST_CALL = 7 };
enum { PUSH_RBP = 0x55, POP_RBP = 0x5d, LEAVE = 0xc9 };
enum { RETURN = 0xc3, RETURN_AND_POP = 0xc2, CALL = 0xe8, INDIRECT = 0xff };

/* push rbp; mov rbp, rsp */
static bool is_prolog(const uint8_t *at) {
  return at[0] == PUSH_RBP && at[1] == 0x48 &&
         ((at[2] == 0x89 && at[3] == 0xe5) || (at[2] == 0x8b && at[3] == 0xec));
}

static bool has_prolog(const uint8_t *code, size_t size) {
  for (size_t at = 0; at + PROLOG_SIZE <= size; at++)
    if (is_prolog(code + at)) return true;
  return false;
}

/* leave, or mov rsp, rbp; pop rbp */
static bool has_epilog(const uint8_t *code, size_t size) {
  for (size_t at = 1; at < size; at++)
    if (code[at] == LEAVE ||
        (code[at] == POP_RBP && (code[at - 1] == 0xe5 || code[at - 1] == 0xec)))
      return true;
  return false;
}

bool machine_makes_frame(struct text code) {
  return has_prolog((const uint8_t *)code.data,
                    code.size < PROLOG_REACH ? code.size : PROLOG_REACH);
}

/* The size of `call REGISTER` or `call [MEMORY]` without its prefixes, or 0 for anything else. */
static size_t indirect_call_size(const uint8_t *at, size_t room) {
  unsigned mode = at[1] >> 6, base = at[1] & 7;
  if (at[0] != INDIRECT || (at[1] >> 3 & 7) != 2) return 0;
  if (mode == 3) return 2;
  bool has_index = base == 4;
  if (has_index && room > 2) base = at[2] & 7;
  return 2 + has_index + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

/* `target` receives that of a direct call, else 0. */
static bool follows_call(struct memory *memory, uint64_t address, uint64_t *target) {
  uint8_t bytes[LONGEST_CALL], *end = bytes + sizeof bytes;
  int32_t distance;
  if (!memory_read(memory, address - sizeof bytes, bytes, sizeof bytes)) return false;
  memcpy(&distance, end - sizeof distance, sizeof distance);
  *target = end[-5] == CALL ? address + (uint64_t)(int64_t)distance : 0;
  for (size_t size = 2; size <= LONGEST_CALL && !*target; size++)
    if (indirect_call_size(end - size, size) == size) return true;
  return *target != 0;
}

bool machine_is_return_address(struct memory *memory, uint64_t address) {
  uint64_t target;
  return follows_call(memory, address, &target);
}

/* A slot that the function has not written yet may still hold an old return address, so one on top
 * of the stack proves nothing by itself. */
uint64_t machine_frameless_return(struct memory *memory, uint64_t pc, uint64_t sp,
                                  bool is_often_frameless) {
  uint8_t code[LEAF_REACH];
  if (memory_read(memory, pc - 1, code, PROLOG_SIZE) && is_prolog(code)) return sp + sizeof sp;
  uint64_t target;
  if (!follows_call(memory, memory_u64(memory, sp), &target)) return 0;
  uint8_t next = memory_u8(memory, pc);
  if (is_often_frameless || next == RETURN || next == RETURN_AND_POP) return sp;
  if (memory_read(memory, pc - EPILOG_REACH, code, EPILOG_REACH) && has_epilog(code, EPILOG_REACH))
    return sp;
  if (pc - target < LEAF_REACH)
    return memory_read(memory, target, code, pc - target) && !has_prolog(code, pc - target) ? sp
                                                                                            : 0;
  return memory_read(memory, pc, code, PROLOG_REACH / 2) && has_prolog(code, PROLOG_REACH / 2) ? sp
                                                                                               : 0;
}
