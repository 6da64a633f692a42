#include "vm-plugin/machine/machine.h"

#include "protocol/base/clock.h"
#include "vm-plugin/machine/memory.h"

#include <sys/auxv.h>

enum { RED_ZONE = 128, SYSCALL_SIZE = 2, LOOK_BACK = 24 };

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

/* The kernel overwrites the number with the result, so it must be read from the code: glibc loads
 * it right before the call, or before reloading an argument or two. `end` is where the call is. */
static long number_before(const uint8_t *end) {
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
  *call = (struct system_call){pc == after ? number_before(instruction) : saved[REG_RAX],
                               pc == after ? saved[REG_RAX] : 0,
                               {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX], saved[REG_R10],
                                saved[REG_R8], saved[REG_R9]}};
  return true;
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
