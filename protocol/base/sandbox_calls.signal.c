#include "protocol/base/sandbox_calls.h"

#include <errno.h>

// clang-format off
#define OPTIONAL(name) {#name, SYS_##name, NEED_OPTIONAL}
#define SOCKETS(name) {#name, SYS_##name, NEED_SOCKETS}
#define UNUSUAL(name) {#name, SYS_##name, NEED_UNUSUAL}
#define USUAL(name) {#name, SYS_##name, NEED_USUAL}
const struct call sandbox_calls[] = {
  OPTIONAL(perf_event_open), OPTIONAL(sched_setattr), OPTIONAL(close_range), OPTIONAL(pidfd_open),
  OPTIONAL(pidfd_getfd), OPTIONAL(process_vm_readv), OPTIONAL(openat2), OPTIONAL(getitimer),
  SOCKETS(socket), SOCKETS(socketpair), SOCKETS(connect), SOCKETS(bind), SOCKETS(listen),
  SOCKETS(accept4), SOCKETS(sendto), SOCKETS(sendmsg), SOCKETS(recvfrom), SOCKETS(recvmsg),
  SOCKETS(getsockopt), SOCKETS(setsockopt),
  UNUSUAL(timer_create), UNUSUAL(timer_settime), UNUSUAL(timer_delete), UNUSUAL(gettid),
  UNUSUAL(sigaltstack), UNUSUAL(rt_tgsigqueueinfo), UNUSUAL(rt_sigtimedwait),
  UNUSUAL(rt_sigpending), UNUSUAL(tgkill), UNUSUAL(mremap), UNUSUAL(getpriority),
  UNUSUAL(sched_getscheduler), UNUSUAL(sched_yield), UNUSUAL(pipe2), UNUSUAL(getresuid),
  UNUSUAL(getxattr), UNUSUAL(fgetxattr), UNUSUAL(fsetxattr), UNUSUAL(statfs), UNUSUAL(fstatfs),
  UNUSUAL(pwrite64), UNUSUAL(writev), UNUSUAL(fallocate), UNUSUAL(ftruncate), UNUSUAL(chmod),
  UNUSUAL(fchmod), UNUSUAL(mkdir), UNUSUAL(symlink), UNUSUAL(unlink), UNUSUAL(readlinkat),
  USUAL(clock_gettime), USUAL(clock_nanosleep), USUAL(futex), USUAL(rt_sigaction),
  USUAL(rt_sigprocmask), USUAL(rt_sigreturn), USUAL(restart_syscall), USUAL(kill), USUAL(clone),
  USUAL(clone3), USUAL(set_robust_list), USUAL(rseq), USUAL(exit), USUAL(wait4), USUAL(prctl),
  USUAL(prlimit64), USUAL(getpid), USUAL(getppid), USUAL(getuid), USUAL(geteuid), USUAL(getgid),
  USUAL(getegid), USUAL(getrandom), USUAL(mmap), USUAL(munmap), USUAL(mprotect), USUAL(madvise),
  USUAL(brk), USUAL(openat), USUAL(close), USUAL(read), USUAL(pread64), USUAL(write), USUAL(lseek),
  USUAL(newfstatat), USUAL(fstat), USUAL(access), USUAL(readlink), USUAL(getdents64), USUAL(getcwd),
  USUAL(fcntl), USUAL(ioctl), USUAL(poll),
};
// clang-format on

const size_t sandbox_call_count = sizeof sandbox_calls / sizeof *sandbox_calls;

static _Atomic uint32_t fatal_spared, fatal_needed;

void sandbox_add_call(struct fatal_calls *found, size_t index) {
  if (sandbox_calls[index].need <= NEED_SOCKETS)
    found->spared |= UINT32_C(1) << index % 32; /* they come first, and are fewer */
  else if (!found->needed)
    found->needed = (uint32_t)index + 1;
}

struct fatal_calls sandbox_fatal(void) {
  return (struct fatal_calls){fatal_spared, fatal_needed};
}
bool sandbox_keeps_us_out(void) { return fatal_needed; }

void sandbox_add_fatal(struct fatal_calls more) {
  fatal_spared |= more.spared;
  if (!fatal_needed) fatal_needed = more.needed;
}

const char *sandbox_name(uint32_t needed) {
  return needed && needed <= sandbox_call_count ? sandbox_calls[needed - 1].name : "";
}

bool sandbox_refuses(long number) {
  for (uint32_t left = fatal_spared; left; left &= left - 1) {
    const struct call *call = &sandbox_calls[__builtin_ctz(left)];
    if (call->number != number && (number != SYS_socket || call->need != NEED_SOCKETS)) continue;
    errno = EPERM;
    return true;
  }
  return false;
}
