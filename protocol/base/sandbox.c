#include "protocol/base/sandbox.h"

#include "protocol/base/process_facts.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* ---- The calls ---- */

enum need {
  OPTIONAL, /* made through SANDBOX_CALL */
  UNUSUAL,  /* many programs do without it, and with arguments of -1 it does nothing */
  USUAL     /* an inherited filter is taken to allow it, since it lets programs start */
};

#define CALL(name, need)                                                                           \
  { #name, SYS_##name, need }

/* All that the recorder calls, itself or through the C library, and what the collector can spare.
 */
static const struct call {
  const char *name;
  long number;
  enum need need;
} calls[] = {CALL(perf_event_open, OPTIONAL),
             CALL(sched_setattr, OPTIONAL),
             CALL(close_range, OPTIONAL),
             CALL(pidfd_open, OPTIONAL),
             CALL(pidfd_getfd, OPTIONAL),
             CALL(process_vm_readv, OPTIONAL),
             CALL(openat2, OPTIONAL),
             CALL(timer_create, UNUSUAL),
             CALL(timer_settime, UNUSUAL),
             CALL(timer_delete, UNUSUAL),
             CALL(gettid, UNUSUAL),
             CALL(sigaltstack, UNUSUAL),
             CALL(rt_tgsigqueueinfo, UNUSUAL),
             CALL(rt_sigtimedwait, UNUSUAL),
             CALL(tgkill, UNUSUAL),
             CALL(mremap, UNUSUAL),
             CALL(getpriority, UNUSUAL),
             CALL(sched_getscheduler, UNUSUAL),
             CALL(pipe2, UNUSUAL),
             CALL(clock_gettime, USUAL),
             CALL(clock_nanosleep, USUAL),
             CALL(futex, USUAL),
             CALL(rt_sigaction, USUAL),
             CALL(rt_sigprocmask, USUAL),
             CALL(rt_sigreturn, USUAL),
             CALL(clone, USUAL),
             CALL(clone3, USUAL),
             CALL(set_robust_list, USUAL),
             CALL(rseq, USUAL),
             CALL(exit, USUAL),
             CALL(wait4, USUAL),
             CALL(prctl, USUAL),
             CALL(prlimit64, USUAL),
             CALL(getpid, USUAL),
             CALL(getppid, USUAL),
             CALL(getuid, USUAL),
             CALL(geteuid, USUAL),
             CALL(getgid, USUAL),
             CALL(getegid, USUAL),
             CALL(getrandom, USUAL),
             CALL(mmap, USUAL),
             CALL(munmap, USUAL),
             CALL(mprotect, USUAL),
             CALL(madvise, USUAL),
             CALL(brk, USUAL),
             CALL(openat, USUAL),
             CALL(close, USUAL),
             CALL(read, USUAL),
             CALL(pread64, USUAL),
             CALL(write, USUAL),
             CALL(lseek, USUAL),
             CALL(newfstatat, USUAL),
             CALL(fstat, USUAL),
             CALL(access, USUAL),
             CALL(readlink, USUAL),
             CALL(getdents64, USUAL),
             CALL(getcwd, USUAL),
             CALL(fcntl, USUAL),
             CALL(ioctl, USUAL),
             CALL(poll, USUAL)};

enum { CALL_COUNT = sizeof calls / sizeof *calls };
_Static_assert(CALL_COUNT <= 64, "a call_set has a bit for each");

static _Atomic call_set fatal;

static call_set bit(size_t index) { return UINT64_C(1) << index; }

call_set sandbox_fatal(void) { return fatal; }
void sandbox_add_fatal(call_set more) { fatal |= more; }

const char *sandbox_first_needed(call_set set) {
  for (size_t i = 0; set && i < CALL_COUNT; i++)
    if (set & bit(i) && calls[i].need != OPTIONAL) return calls[i].name;
  return NULL;
}

bool sandbox_refuses(long number) {
  for (size_t i = 0; fatal && i < CALL_COUNT; i++)
    if (calls[i].number == number && fatal & bit(i)) {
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

call_set sandbox_judge(const struct sock_fprog *filter) {
  struct value *values = calloc((size_t)filter->len + UINT8_MAX + 1, sizeof *values);
  if (!values) return EVERY_CALL;
  call_set found = 0;
  for (size_t i = 0; i < CALL_COUNT; i++)
    if (may_kill(filter, calls[i].number, values)) found |= bit(i);
  free(values);
  return found;
}

/* ---- Trying an inherited filter ---- */

/* It leaves no core, and none of the program's handlers runs in it. */
static void try_in_child(volatile size_t *at) {
  syscall(SYS_prctl, PR_SET_DUMPABLE, 0L);
  for (; calls[*at].need != USUAL; ++*at) syscall(calls[*at].number, -1L, -1L, -1L, -1L, -1L, -1L);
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

/* An optional call that could not be tried counts as fatal. */
static call_set try_calls(void) {
  call_set found = 0;
  size_t tried = 0;
  volatile size_t *at =
      mmap(NULL, sizeof *at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (at != MAP_FAILED) {
    /* The first child in a new pid namespace would take that with it. */
    if (access("/proc/thread-self/ns/pid_for_children", F_OK) == 0)
      while (calls[*at].need != USUAL && kills_child(at)) found |= bit((*at)++);
    tried = *at;
    munmap((void *)at, sizeof *at);
  }
  for (; calls[tried].need == OPTIONAL; tried++) found |= bit(tried);
  return found;
}

struct sandbox sandbox_learn(const struct sandbox *known) {
  static _Atomic uint32_t filters;
  struct process_facts facts;
  if (!filters && syscall(SYS_prctl, PR_GET_SECCOMP) > 0) {
    bool is_known = process_facts_read(0, &facts) && known && known->filters == facts.filters;
    fatal |= is_known ? known->fatal : try_calls();
    filters = facts.filters ?: UINT32_MAX;
  }
  return (struct sandbox){fatal, filters};
}
