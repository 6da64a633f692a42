#include "protocol/base/sandbox.h"

#include "protocol/base/process_facts.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* ---- The calls ---- */

enum need {
  NEED_OPTIONAL, /* made through SANDBOX_CALL */
  NEED_SOCKETS,  /* only for listening and containers, which ask about SYS_socket for all of them */
  NEED_UNUSUAL,  /* many programs do without it */
  NEED_USUAL     /* an inherited filter is taken to allow it, since it lets programs start */
};

/* All that the recorder calls, itself or through the C library, and what the collector can spare.
 * They are in the order of `enum need`. All but the usual do nothing with arguments of -1. */
// clang-format off
#define OPTIONAL(name) {#name, SYS_##name, NEED_OPTIONAL}
#define SOCKETS(name) {#name, SYS_##name, NEED_SOCKETS}
#define UNUSUAL(name) {#name, SYS_##name, NEED_UNUSUAL}
#define USUAL(name) {#name, SYS_##name, NEED_USUAL}
static const struct call {
  const char *name;
  long number;
  enum need need;
} calls[] = {
  OPTIONAL(perf_event_open), OPTIONAL(sched_setattr), OPTIONAL(close_range), OPTIONAL(pidfd_open),
  OPTIONAL(pidfd_getfd), OPTIONAL(process_vm_readv), OPTIONAL(openat2),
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

enum { CALL_COUNT = sizeof calls / sizeof *calls };

static _Atomic uint32_t fatal_spared, fatal_needed;

static void add_call(struct fatal_calls *found, size_t index) {
  if (calls[index].need <= NEED_SOCKETS)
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
  return needed && needed <= CALL_COUNT ? calls[needed - 1].name : "";
}

bool sandbox_refuses(long number) {
  for (uint32_t left = fatal_spared; left; left &= left - 1) {
    const struct call *call = &calls[__builtin_ctz(left)];
    if (call->number != number && (number != SYS_socket || call->need != NEED_SOCKETS)) continue;
    errno = EPERM;
    return true;
  }
  return false;
}

/* ---- Reading a filter ---- */

/* The accumulator as an instruction is reached. A filter only jumps forward, so one pass follows
 * all paths. Only the call's number and the architecture are known; a test of all else goes both
 * ways. */
struct value {
  enum { UNREACHED, KNOWN, UNKNOWN } state;
  uint32_t bits;
};

static void reach(struct value *place, struct value value) {
  if (place->state == UNREACHED)
    *place = value;
  else if (value.state == UNKNOWN || value.bits != place->bits)
    place->state = UNKNOWN;
}

static struct value loaded_by(struct sock_filter step, long number) {
  if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
    return (struct value){KNOWN, (uint32_t)number};
  if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
    return (struct value){KNOWN, AUDIT_ARCH_X86_64};
  return (struct value){UNKNOWN, 0};
}

static bool holds(struct sock_filter jump, uint32_t bits) {
  switch (BPF_OP(jump.code)) {
  case BPF_JEQ: return bits == jump.k;
  case BPF_JGT: return bits > jump.k;
  case BPF_JGE: return bits >= jump.k;
  default: return bits & jump.k;
  }
}

static bool is_fatal_return(struct sock_filter step) {
  uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
  return BPF_RVAL(step.code) != BPF_K ||
         (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_ERRNO &&
          action != SECCOMP_RET_TRACE && action != SECCOMP_RET_USER_NOTIF);
}

/* `values` has room for the longest conditional jump past the end. */
static bool may_kill(const struct sock_fprog *filter, long number, struct value *values) {
  for (size_t i = 0; i < filter->len; i++) values[i].state = i ? UNREACHED : UNKNOWN;
  for (size_t i = 0; i < filter->len; i++) {
    struct sock_filter step = filter->filter[i];
    struct value value = values[i], *next = &values[i + 1];
    if (value.state == UNREACHED) continue;
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (is_fatal_return(step)) return true;
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
      reach(next, loaded_by(step, number));
    } else if (BPF_OP(step.code) == BPF_JA) {
      if (step.k < filter->len - i) reach(next + step.k, value);
    } else {
      bool is_decided = value.state == KNOWN && BPF_SRC(step.code) == BPF_K;
      if (!is_decided || holds(step, value.bits)) reach(next + step.jt, value);
      if (!is_decided || !holds(step, value.bits)) reach(next + step.jf, value);
    }
  }
  return false;
}

/* It does not allocate, since a child of a raw clone may be the caller. */
struct fatal_calls sandbox_judge(const struct sock_fprog *filter) {
  size_t size = ((size_t)filter->len + UINT8_MAX + 1) * sizeof(struct value);
  struct value *values =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct fatal_calls found = {0};
  for (size_t i = 0; i < CALL_COUNT && !found.needed; i++)
    if (values == MAP_FAILED || may_kill(filter, calls[i].number, values)) add_call(&found, i);
  if (values != MAP_FAILED) munmap(values, size);
  return found;
}

/* ---- Trying an inherited filter ---- */

/* It leaves no core, and none of the program's handlers runs in it. */
static void try_in_child(volatile size_t *at) {
  syscall(SYS_prctl, PR_SET_DUMPABLE, 0L);
  for (; calls[*at].need != NEED_USUAL; ++*at)
    syscall(calls[*at].number, -1L, -1L, -1L, -1L, -1L, -1L);
  syscall(SYS_exit, 0);
}

/* The child's end raises no signal, so the program's waits do not see it. */
static bool kills_child(volatile size_t *at) {
  uint64_t all = UINT64_MAX, before;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all);
  long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child == 0) try_in_child(at);
  int status = 0;
  if (child > 0) syscall(SYS_wait4, child, &status, __WCLONE, NULL);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

/* Once one call on sockets is fatal, the others need no trial, and no line in the kernel's log. */
static size_t next_to_try(size_t fatal) {
  size_t next = fatal + 1;
  while (calls[fatal].need == NEED_SOCKETS && calls[next].need == NEED_SOCKETS) next++;
  return next;
}

/* An optional call that could not be tried counts as fatal, but for one that listening needs. */
static struct fatal_calls try_calls(void) {
  struct fatal_calls found = {0};
  size_t tried = 0;
  volatile size_t *at =
      mmap(NULL, sizeof *at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (at != MAP_FAILED) {
    /* The first child in a new pid namespace would take that with it. */
    if (access("/proc/thread-self/ns/pid_for_children", F_OK) == 0)
      for (; !found.needed && kills_child(at); *at = next_to_try(*at)) add_call(&found, *at);
    tried = *at;
    munmap((void *)at, sizeof *at);
  }
  for (; calls[tried].need == NEED_OPTIONAL; tried++)
    if (calls[tried].number != SYS_close_range) add_call(&found, tried);
  return found;
}

struct sandbox sandbox_learn(const struct sandbox *known) {
  static _Atomic uint32_t filters;
  static _Atomic bool is_watched;
  struct process_facts facts;
  if (!filters && !is_watched && !fatal_needed && syscall(SYS_prctl, PR_GET_SECCOMP) > 0) {
    bool is_known = process_facts_read(0, &facts) && known && known->filters == facts.filters;
    sandbox_add_fatal(is_known ? known->fatal : try_calls());
    filters = facts.filters ?: UINT32_MAX;
  }
  if (known) is_watched = true;
  return (struct sandbox){sandbox_fatal(), filters};
}
