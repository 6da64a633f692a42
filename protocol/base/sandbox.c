#include "protocol/base/sandbox.h"

#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox_calls.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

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
  for (size_t i = 0; i < sandbox_call_count && !found.needed; i++)
    if (values == MAP_FAILED || may_kill(filter, sandbox_calls[i].number, values))
      sandbox_add_call(&found, i);
  if (values != MAP_FAILED) munmap(values, size);
  return found;
}

/* ---- Trying an inherited filter ---- */

/* It leaves no core, and none of the program's handlers runs in it. */
static void try_in_child(volatile size_t *at) {
  syscall(SYS_prctl, PR_SET_DUMPABLE, 0L);
  for (; sandbox_calls[*at].need != NEED_USUAL; ++*at)
    syscall(sandbox_calls[*at].number, -1L, -1L, -1L, -1L, -1L, -1L);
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
  while (sandbox_calls[fatal].need == NEED_SOCKETS && sandbox_calls[next].need == NEED_SOCKETS)
    next++;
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
      for (; !found.needed && kills_child(at); *at = next_to_try(*at))
        sandbox_add_call(&found, *at);
    tried = *at;
    munmap((void *)at, sizeof *at);
  }
  for (; sandbox_calls[tried].need == NEED_OPTIONAL; tried++)
    if (sandbox_calls[tried].number != SYS_close_range) sandbox_add_call(&found, tried);
  return found;
}

struct sandbox sandbox_learn(const struct sandbox *known) {
  static _Atomic uint32_t filters;
  static _Atomic bool is_watched;
  struct process_facts facts;
  if (!filters && !is_watched && !sandbox_keeps_us_out() &&
      syscall(SYS_prctl, PR_GET_SECCOMP) > 0) {
    bool is_known = process_facts_read(0, &facts) && known && known->filters == facts.filters;
    sandbox_add_fatal(is_known ? known->fatal : try_calls());
    filters = facts.filters ?: UINT32_MAX;
  }
  if (known) is_watched = true;
  return (struct sandbox){sandbox_fatal(), filters};
}
