/* The functions of the C library through which a program would meet our signal. ../host.c says
 * what is done about each. */
#include "vm-plugin/libc/entry/override.h"

#include <signal.h>
#include <sys/signalfd.h>

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
  return recorder()->set_action(NEXT(sigaction), number, action, before);
}

EXPORTED sighandler_t signal(int number, sighandler_t handler) {
  return recorder()->set_handler(NEXT(signal), number, handler);
}

EXPORTED sighandler_t sysv_signal(int number, sighandler_t handler) {
  return recorder()->set_handler(NEXT(sysv_signal), number, handler);
}

/* What `signal` is in a program that was compiled as strict C. */
EXPORTED __typeof__(signal) strict_signal __asm__("__sysv_signal")
    __attribute__((alias("sysv_signal"), nothrow, leaf));

EXPORTED int sigaltstack(const stack_t *stack, stack_t *before) {
  return recorder()->set_stack(NEXT(sigaltstack), stack, before);
}

#define WITHOUT_OURS(set) recorder()->leave_ours_out(set, &(sigset_t){0})

EXPORTED int sigwait(const sigset_t *set, int *number) {
  return NEXT(sigwait)(WITHOUT_OURS(set), number);
}

EXPORTED int sigwaitinfo(const sigset_t *set, siginfo_t *information) {
  return NEXT(sigwaitinfo)(WITHOUT_OURS(set), information);
}

EXPORTED int sigtimedwait(const sigset_t *set, siginfo_t *information,
                          const struct timespec *timeout) {
  return NEXT(sigtimedwait)(WITHOUT_OURS(set), information, timeout);
}

EXPORTED int signalfd(int descriptor, const sigset_t *set, int flags) {
  return NEXT(signalfd)(descriptor, WITHOUT_OURS(set), flags);
}
