/* The functions of the C library through which a program installs a seccomp filter. */
#include "vm-plugin/libc/entry/override.h"

#include <linux/seccomp.h>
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

/* With a fixed list of arguments these end in a jump, and so are in no stack. */
EXPORTED int our_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
EXPORTED long our_syscall(long number, long a, long b, long c, long d, long e,
                          long f) __asm__("syscall");

int our_prctl(int option, long a, long b, long c, long d) {
  announce_prctl(option, a, b);
  return NEXT(prctl)(option, a, b, c, d);
}

long our_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_prctl) announce_prctl((int)a, b, c);
  if (number == SYS_seccomp) announce_seccomp((unsigned)a, (unsigned)b, c);
  return NEXT(syscall)(number, a, b, c, d, e, f);
}
