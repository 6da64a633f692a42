/* The functions of the C library through which a program installs a seccomp filter. */
#include "vm-plugin/libc/entry/override.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void announce_prctl(int option, long mode, long filter) {
  if (option != PR_SET_SECCOMP) return;
  if (mode == SECCOMP_MODE_STRICT) recorder()->before_strict_mode();
  if (mode == SECCOMP_MODE_FILTER) recorder()->before_filter((const void *)filter);
}

/* Libraries ask what the kernel supports with calls that must fail, as strict mode with flags does.
 */
static void announce_seccomp(unsigned operation, unsigned flags, long filter) {
  if (operation == SECCOMP_SET_MODE_STRICT && !flags && !filter) recorder()->before_strict_mode();
  if (operation == SECCOMP_SET_MODE_FILTER) recorder()->before_filter((const void *)filter);
}

/* With a fixed list of arguments it ends in a jump, and so is in no stack. */
EXPORTED int our_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int our_prctl(int option, long a, long b, long c, long d) {
  announce_prctl(option, a, b);
  return NEXT(prctl)(option, a, b, c, d);
}

/* ---- syscall ---- */

/* An allocator may call it before this is set, when the loader must not be asked. */
__attribute__((used)) static long (*next_syscall)(long, ...);

__attribute__((constructor)) static void find_syscall(void) { next_syscall = NEXT(syscall); }

__attribute__((used)) static long watched_syscall(long number, ...) {
  long values[6];
  va_list rest;
  va_start(rest, number);
  for (size_t i = 0; i < 6; i++) values[i] = va_arg(rest, long);
  va_end(rest);
  if ((int)number == SYS_prctl) announce_prctl((int)values[0], values[1], values[2]);
  if ((int)number == SYS_seccomp)
    announce_seccomp((unsigned)values[0], (unsigned)values[1], values[2]);
  register long fourth __asm__("r10") = values[3], fifth __asm__("r8") = values[4],
                       sixth __asm__("r9") = values[5];
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(values[0]), "S"(values[1]), "d"(values[2]), "r"(fourth), "r"(fifth),
                     "r"(sixth)
                   : "rcx", "r11", "memory");
  if (number >= 0 || number < -4095) return number;
  errno = (int)-number;
  return -1;
}

#define TEXT_OF(number) #number
#define NUMBER(name) TEXT_OF(name)

/* Not in C, which would write the seventh argument back to the stack before it jumps. Most callers
 * pass fewer, and have a variable there that another thread may be changing. */
// clang-format off
__asm__(".pushsection .text\n"
        ".globl syscall\n"
        ".type syscall, @function\n"
        "syscall:\n"
        "  .cfi_startproc\n"
        "  endbr64\n"
        "  cmp $" NUMBER(SYS_prctl) ", %edi\n"
        "  je watched_syscall\n"
        "  cmp $" NUMBER(SYS_seccomp) ", %edi\n"
        "  je watched_syscall\n"
        "  .irp number, " NUMBER(SYS_clone) ", " NUMBER(SYS_clone3) ", " NUMBER(SYS_fork) "\n"
        "  cmp $\\number, %edi\n"
        "  je cloning_syscall\n"
        "  .endr\n"
        "  cmpq $0, next_syscall(%rip)\n"
        "  je watched_syscall\n"
        "  jmp *next_syscall(%rip)\n"
        "  .cfi_endproc\n"
        ".size syscall, . - syscall\n"
        ".popsection");
// clang-format on
