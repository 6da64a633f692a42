#include "vm-plugin/hosts/hotspot/edges.h"

#include "protocol/base/containers.h"
#include "vm-plugin/kit/instructions.h"

enum {
  LONGEST = 16,
  FOLLOWED_MOST = 96,
  PROLOG_REACH = 256,
  EPILOG_REACH = 32,
  ADAPTER_REACH = 1024
};
enum {
  POP = 0x58,
  PUSH_RBP = 0x55,
  POP_RBP = 0x5d,
  JUMP = 0xe9,
  SHORT_JUMP = 0xeb,
  RETURN = 0xc3,
  LEAVE = 0xc9,
  CALL = 0xe8
};

#define MOVE_RSP_TO_RBP "\x48\x8b\xec"

/* `add rsp, N` and `sub rsp, N`, by their ModRM byte. Returns the instruction's size, or 0. */
enum { ADD_RSP = 0xc4, SUB_RSP = 0xec };
static unsigned moves_stack(const uint8_t *at, uint8_t operation, int64_t *amount) {
  if (at[0] != 0x48 || (at[1] != 0x83 && at[1] != 0x81) || at[2] != operation) return 0;
  *amount = at[1] == 0x83 ? (int8_t)at[3] : operand_at(at + 3);
  return at[1] == 0x83 ? 4 : 7;
}

/* ---- Epilogs ---- */

/* The size of an instruction that has no bearing on the frame, or 0: a check of the thread's state,
 * which r15 points to, or a load of a vector or mask that was saved around a call. */
static unsigned bystander_size(const uint8_t *at) {
  if (at[0] == 0x0f && at[1] >> 4 == 8) return 6; /* a branch to a slow path */
  if (at[0] >> 4 == 7) return 2;
  if (BEGINS(at, "\xc5\xf8\x77")) return 3; /* vzeroupper */
  if ((at[0] == 0x41 || at[0] == 0x49) && (at[2] & 7) == 7 && at[2] >> 6 != 3) {
    if (at[1] == 0x3b) return 2 + operand_size(at + 2);
    if (at[1] == 0xc6 || at[1] == 0x80 || at[1] == 0x83) return 3 + operand_size(at + 2);
    if (at[1] == 0xc7 || at[1] == 0x81) return 6 + operand_size(at + 2);
  }
  unsigned prefix = at[0] == 0xc5 ? 2 : at[0] == 0xc4 ? 3 : at[0] == 0x62 ? 4 : 0;
  bool loads = prefix && (at[prefix] == 0x10 || at[prefix] == 0x6f || at[prefix] == 0x7e ||
                          at[prefix] == 0x90);
  return loads ? prefix + 1 + operand_size(at + prefix + 1) : 0;
}

/* From the number that an instruction gives a register. */
static uint64_t *register_of(struct registers *registers, unsigned number) {
  static const uint8_t first_eight[] = {0, 2, 1, 3, 7, 6, 4, 5};
  return &registers->value[number < 8 ? first_eight[number] : number];
}

/* Carries out a pop, a move between registers or a load from the stack. Returns its size, or 0. */
static unsigned restore(struct memory *memory, struct registers *registers, const uint8_t *at) {
  uint64_t *sp = &registers->value[REGISTER_SP];
  unsigned has_prefix = at[0] >> 4 == 4, prefix = has_prefix ? at[0] : 0, base = (prefix & 1) << 3;
  int64_t amount;
  unsigned size = moves_stack(at, ADD_RSP, &amount);
  if (size) *sp += amount;
  if (size) return size;
  at += has_prefix;
  if ((at[0] & ~7) == POP) {
    *register_of(registers, base | (at[0] & 7)) = memory_u64(memory, *sp);
    *sp += sizeof *sp;
    return has_prefix + 1;
  }
  if (at[0] != 0x8b || !(prefix & 8)) return 0;
  uint64_t *target = register_of(registers, (prefix & 4) << 1 | (at[1] >> 3 & 7));
  unsigned mode = at[1] >> 6;
  if (mode == 3)
    *target = *register_of(registers, base | (at[1] & 7));
  else if ((at[1] & 7) == 4 && at[2] == 0x24 && !(prefix & 3))
    *target = memory_u64(memory, *sp + (mode == 2 ? operand_at(at + 3) : mode ? (int8_t)at[3] : 0));
  else
    return 0;
  return 2 + operand_size(at + 1);
}

/* The interpreter returns through r13, or from a native method through rdi. Other code passes an
 * exception to the handler in rbx, with the place where it arrives in rdx. */
static uint64_t returns_through(const struct registers *registers, const uint8_t *at) {
  const uint64_t *value = registers->value;
  if (!is_in_interpreter((uintptr_t)at)) return BEGINS(at, "\xff\xe3") ? value[REGISTER_RDX] : 0;
  if (BEGINS(at, "\x41\xff\xe5") || BEGINS(at, "\x41\x55\xc3")) return value[REGISTER_R13];
  return BEGINS(at, "\xff\xe7") || BEGINS(at, "\x57\xc3") ? value[REGISTER_RDI] : 0;
}

enum ending edge_follow(struct memory *memory, struct registers registers,
                        struct java_frame *frame) {
  uint64_t *value = registers.value, pc = value[REGISTER_PC];
  enum ending ending = ENDING_RETURN;
  const uint8_t *at;
  for (unsigned i = 0, size; i < FOLLOWED_MOST && (at = code_cache_bytes(pc, LONGEST));
       i++, pc += size) {
    *frame = (struct java_frame){pc, value[REGISTER_SP], value[REGISTER_FP]};
    if (at[0] == JUMP || at[0] == SHORT_JUMP) return ENDING_JUMP;
    if (at[0] == RETURN) {
      *frame = (struct java_frame){memory_u64(memory, frame->sp), frame->sp + 8, frame->fp};
      return ending;
    }
    frame->pc = returns_through(&registers, at);
    if (frame->pc) return ending;
    if (at[0] == LEAVE) {
      value[REGISTER_SP] = frame->fp + 8;
      value[REGISTER_FP] = memory_u64(memory, frame->fp);
      ending = ENDING_LEAVE;
    }
    size = at[0] == LEAVE ? 1 : bystander_size(at) ?: restore(memory, &registers, at);
    if (!size) break;
  }
  return ENDING_NONE;
}

bool edge_in_epilog(const struct blob *blob, uint64_t pc, uint64_t *depth) {
  if (!code_cache_bytes(pc, LONGEST)) return false;
  for (uint64_t back = 1; back <= EPILOG_REACH && pc - back >= blob->code; back++) {
    const uint8_t *at = (const uint8_t *)(pc - back);
    int64_t amount;
    unsigned size = moves_stack(at, ADD_RSP, &amount);
    if (!size || size > back || at[size] != POP_RBP || amount + 16 != (int64_t)blob->frame_size)
      continue;
    *depth = size == back ? 8 : 0;
    while (++size < back)
      if (at[size] == RETURN || at[size] == JUMP) return false;
    return true;
  }
  return false;
}

/* ---- Prologs ---- */

/* A prolog probes the stack. Then it pushes rbp and makes the rest of the frame, or makes the frame
 * and stores rbp in it. Returns whether the frame is made at `at`, with `pushed` bytes there. */
static bool makes_frame(const struct blob *blob, const uint8_t *at, uint64_t pushed) {
  int64_t amount;
  return moves_stack(at, SUB_RSP, &amount) && amount + pushed + 8 == blob->frame_size;
}

static const uint8_t *after_link(const uint8_t *at) {
  return BEGINS(at, MOVE_RSP_TO_RBP) ? at + strlen(MOVE_RSP_TO_RBP) : at;
}

bool edge_in_prolog(const struct blob *blob, uint64_t pc, uint64_t *depth) {
  enum { PROBE_SIZE = 7 };
  const uint8_t *at = code_cache_bytes(pc, 2 * LONGEST + PROBE_SIZE);
  if (!at) return false;
  *depth = 8;
  if (makes_frame(blob, after_link(at), 8)) return true;
  *depth = 0;
  /* The entry from a loop of the interpreter may lie anywhere in the code. */
  if (BEGINS(at, "\x89\x84\x24") && operand_at(at + 3) < 0) return true;
  if (makes_frame(blob, at, 0) || (at[0] == PUSH_RBP && makes_frame(blob, after_link(at + 1), 8)))
    return true;
  if (pc >= blob->frame_complete || pc - blob->code > PROLOG_REACH) return false;
  for (const uint8_t *before = at; (uintptr_t)before > maximum(blob->entry, blob->code);) {
    before--;
    if (makes_frame(blob, before, 8)) return false;
    if (!makes_frame(blob, before, 0)) continue;
    *depth = blob->frame_size - 8;
    return at - before == (before[1] == 0x83 ? 4 : 7);
  }
  return true;
}

uint64_t edge_frame_link(const struct codelet *codelet) {
  static const char link[] = "\x50\x55" MOVE_RSP_TO_RBP; /* after the return address, from rax */
  for (uint64_t at = codelet->address; at + sizeof link <= codelet->end; at++)
    if (*(const char *)at == *link && BEGINS((const void *)at, link)) return at + sizeof link - 1;
  return 0;
}

bool edge_links_frame(uint64_t address) {
  const uint8_t *at = code_cache_bytes(address, LONGEST);
  return at && BEGINS(at, "\x55" MOVE_RSP_TO_RBP);
}

bool edge_has_first_frame(const struct blob *blob, struct java_frame frame) {
  uint64_t linked = blob->code + 1 + strlen(MOVE_RSP_TO_RBP);
  int64_t size;
  return edge_links_frame(blob->code) && moves_stack((const uint8_t *)linked, SUB_RSP, &size) &&
         frame.fp - frame.sp == (frame.pc == linked ? 0 : (uint64_t)size);
}

/* An adapter ends in `jmp rcx`. */
enum adapter_state edge_adapter_state(const struct blob *blob, uint64_t pc) {
  if (!code_cache_bytes(pc, LONGEST)) return ADAPTER_NOT;
  for (const uint8_t *at = (const uint8_t *)pc - 2; (uintptr_t)at >= blob->code; at--) {
    if (BEGINS(at, "\xff\xe1") || pc - (uintptr_t)at > ADAPTER_REACH) break;
    if (BEGINS(at, "\x4c\x8b\xec\x48\x83\xe4\xf0")) return ADAPTER_R13_IS_SLOT;
    if (BEGINS(at, "\x4c\x8b\xec") || BEGINS(at, "\x4c\x8d\x6c\x24\x08")) return ADAPTER_R13_IS_SP;
  }
  return ADAPTER_NOT;
}

/* ---- Calls ---- */

uint64_t edge_popped_arguments(uint64_t address) {
  const uint8_t *at = code_cache_bytes(address, LONGEST);
  for (unsigned pops = 0; at && pops < 2; pops++, at++) {
    at += *at == 0x41;
    if ((*at & ~7) != POP) return 0;
  }
  return at ? 16 : 0;
}

bool edge_follows_call(uint64_t address, uint64_t *target) {
  enum { FAR_CALL_SIZE = 13 }; /* mov r10, TARGET; call r10 */
  const uint8_t *at = code_cache_bytes(address - FAR_CALL_SIZE, FAR_CALL_SIZE);
  *target = 0;
  if (!at) return false;
  const uint8_t *end = at + FAR_CALL_SIZE;
  bool is_indirect = end[-2] == 0xff && end[-1] >> 3 == 0x1a;
  is_indirect |= BEGINS(end - 3, "\xff\x53"); /* call [rbx+N], into the method of an upcall */
  if (is_indirect && BEGINS(at, "\x49\xba")) memcpy(target, at + 2, sizeof *target);
  if (!*target && end[-5] == CALL) *target = address + operand_at(end - 4);
  return is_indirect || *target;
}
