#include "vm-plugin/machine/machine.h"

#include "protocol/base/clock.h"
#include "vm-plugin/machine/memory.h"

#include <sys/auxv.h>

enum { RED_ZONE = 128, SYSCALL_SIZE = 2, LOOK_BACK = 24, CALL_NUMBERS = 1024 };

void machine_registers(const mcontext_t *context, struct registers *registers) {
  static const int names[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                            REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                            REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (int i = 0; i < REGISTER_COUNT; i++) registers->value[i] = (uint64_t)context->gregs[names[i]];
}

uint64_t machine_free_stack(const mcontext_t *context) {
  return ((uint64_t)context->gregs[REG_RSP] - RED_ZONE) & ~(uint64_t)15;
}

__asm__(".pushsection .text\n"
        ".globl machine_call_on_stack\n"
        ".hidden machine_call_on_stack\n"
        ".type machine_call_on_stack, @function\n"
        "machine_call_on_stack:\n"
        ".cfi_startproc\n"
        "  push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "  mov %rdx, %rsp\n"
        "  mov %rdi, %rax\n"
        "  mov %rsi, %rdi\n"
        "  call *%rax\n"
        "  leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        "  ret\n"
        ".cfi_endproc\n"
        ".size machine_call_on_stack, .-machine_call_on_stack\n"
        ".popsection");

/* `mov REGISTER, [rsp+N]` into anything but rax or rsp. */
static bool is_reload(const uint8_t *at) {
  unsigned target = at[1] >> 3 & 7;
  return at[0] == 0x8b && (at[1] & 0xc7) == 0x44 && at[2] == 0x24 && target != 0 && target != 4;
}

long machine_call_number_at(uint64_t address) {
  if (!memory_is_readable(address, sizeof(uint32_t))) return -1;
  uint32_t number = *(const uint32_t *)address;
  return number < CALL_NUMBERS ? (long)number : -1;
}

/* The kernel overwrites the number with the result, so it must be read from the code: glibc loads
 * it right before the call, or before reloading an argument or two. `end` is where the call is. */
static long number_before(const uint8_t *end, uint64_t sp) {
  static const uint8_t load_from_stack[] = {0x48, 0x8b, 0x44, 0x24}; /* mov rax, [rsp+N] */
  if (memcmp(end - 5, load_from_stack, sizeof load_from_stack) == 0)
    return machine_call_number_at(sp + (uint64_t)(int8_t)end[-1]);
  for (int reloads = 0; reloads <= 2; reloads++) {
    bool is_move = end[-5] == 0xb8 && end[-3] < 4 && end[-2] == 0 && end[-1] == 0;
    if (is_move) return end[-4] | end[-3] << 8;
    if (end[-2] == 0x31 && end[-1] == 0xc0) return 0;
    if (!is_reload(end - 4)) break;
    end -= end[-5] == 0x48 ? 5 : 4;
  }
  return -1;
}

bool machine_find_system_call(const mcontext_t *context, struct system_call *call) {
  const greg_t *saved = context->gregs;
  /* `syscall` leaves the address of the next instruction in rcx. A call that the kernel is about to
   * restart has been stepped back already. */
  uint64_t after = (uint64_t)saved[REG_RCX], pc = (uint64_t)saved[REG_RIP];
  if ((pc != after && pc + SYSCALL_SIZE != after) ||
      !memory_is_readable(after - LOOK_BACK, LOOK_BACK))
    return false;
  const uint8_t *instruction = (const uint8_t *)after - SYSCALL_SIZE;
  if (instruction[0] != 0x0f || instruction[1] != 0x05) return false;
  long number = pc == after ? number_before(instruction, (uint64_t)saved[REG_RSP]) : saved[REG_RAX];
  *call = (struct system_call){number,
                               pc == after ? saved[REG_RAX] : 0,
                               {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX], saved[REG_R10],
                                saved[REG_R8], saved[REG_R9]}};
  return true;
}

bool machine_is_in_cancellable_call(const mcontext_t *context) {
  /* mov r9, [rsp+16]; mov [rsp+8], r11; syscall. It is written in assembly, so no compiler varies
   * it. */
  static const uint8_t ending[] = {0x4c, 0x8b, 0x4c, 0x24, 0x10, 0x4c,
                                   0x89, 0x5c, 0x24, 0x08, 0x0f, 0x05};
  return memcmp((const uint8_t *)context->gregs[REG_RCX] - sizeof ending, ending, sizeof ending) ==
         0;
}

void machine_set_result(mcontext_t *context, long result) { context->gregs[REG_RAX] = result; }

void machine_repeat_system_call(mcontext_t *context, long number) {
  context->gregs[REG_RAX] = number;
  context->gregs[REG_RIP] -= SYSCALL_SIZE;
}

/* A dead frame may lie there for long, so it is dated when it is first found, in two fields that
 * nothing reads. It counts until the thread has run on: more of our signals may come before that.
 */
static bool is_fresh(greg_t *old) {
  enum { DATED = -1 };
  uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
  if (old[REG_TRAPNO] == DATED && cpu - (uint64_t)old[REG_CR2] > 2 * MILLISECOND) return false;
  old[REG_TRAPNO] = DATED;
  old[REG_CR2] = (greg_t)cpu;
  return true;
}

bool machine_handler_returned_here(const mcontext_t *context) {
  const greg_t *saved = context->gregs;
  uint64_t top = machine_free_stack(context);
  uint64_t bottom = top - getauxval(AT_MINSIGSTKSZ) - MEMORY_PAGE;
  struct memory memory;
  memory_begin(&memory, NULL);
  for (uint64_t at = top - sizeof context->gregs; at >= bottom; at -= sizeof(greg_t)) {
    greg_t *old = (greg_t *)at;
    if (!memory_allows(&memory, at, sizeof context->gregs)) break;
    if (old[REG_RIP] == saved[REG_RIP] && old[REG_RSP] == saved[REG_RSP] &&
        old[REG_RAX] == saved[REG_RAX] && old[REG_RCX] == saved[REG_RCX])
      return is_fresh(old);
  }
  return false;
}

void machine_reset_floats(void) {
  enum { ALL_MASKED = 0x1f80 };
  __builtin_ia32_ldmxcsr(ALL_MASKED);
}

void machine_allow_unaligned(void) {
  enum { ALIGNMENT_CHECK = 1 << 18 };
  uint64_t flags = __builtin_ia32_readeflags_u64();
  if (flags & ALIGNMENT_CHECK) __builtin_ia32_writeeflags_u64(flags & ~(uint64_t)ALIGNMENT_CHECK);
}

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

/* For a word that may as well point to data. Where the kernel refuses to copy, it is read directly.
 */
static bool guess_follows_call(struct memory *memory, uint64_t word, uint64_t *target) {
  if (memory_must_ask(memory, word - LONGEST_CALL, LONGEST_CALL)) memory_begin_guessing(memory);
  bool is_after_call = follows_call(memory, word, target);
  memory_end_guessing(memory);
  return is_after_call;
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
  if (!guess_follows_call(memory, memory_u64(memory, sp), &target)) return 0;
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
