#include "vm-plugin/kit/fault_exits.h"

#include "protocol/base/sandbox.h"
#include "vm-plugin/kit/patch.h"
#include "vm-plugin/sampler/signal_choice.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HANDLER_ROOM = 1024 };

/* A handler that has left its signal stack may still go back there, so the kernel must not put our
 * signal's frame over it. The thread takes turns between that stack and ours. If the handler does
 * return, the kernel puts the first back. */
static bool change_signal_stack(const stack_t *current) {
  static _Thread_local stack_t programs;
  struct thread *thread = thread_find(gettid());
  if (!thread || !thread->workspace) return false;
  stack_t other = {.ss_sp = thread->workspace->signal_stack,
                   .ss_size = sizeof thread->workspace->signal_stack};
  if (signal_stack_is_ours(thread, current))
    other = programs;
  else
    programs = *current;
  return other.ss_size && syscall(SYS_sigaltstack, &other, NULL) == 0;
}

/* Our signal's frame is no larger than what the fault has used. */
static bool make_room(void) {
  stack_t stack;
  if (syscall(SYS_sigaltstack, NULL, &stack) != 0) return false;
  if (!(stack.ss_flags & SS_ONSTACK)) return change_signal_stack(&stack);
  size_t left = (size_t)((char *)&stack - (char *)stack.ss_sp);
  return left > stack.ss_size - left + HANDLER_ROOM;
}

/* Those of our signals that the handler's mask has blocked. */
static uint64_t blocked_by_handler(void) {
  uint64_t blocked = 0;
  struct sigaction action;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
  blocked &= signal_mask();
  return blocked && signal_action(SIGSEGV, NULL, &action) == 0 ? blocked & action.sa_mask.__val[0]
                                                               : 0;
}

static int sigmask_instead(int how, const sigset_t *set, sigset_t *before) {
  int saved_errno = errno;
  bool is_leaving = how == SIG_UNBLOCK && set && sigismember(set, SIGSEGV);
  uint64_t ours = is_leaving && !sandbox_keeps_us_out() ? blocked_by_handler() : 0;
  if (ours && make_room()) syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &ours, NULL, sizeof ours);
  errno = saved_errno;
  return pthread_sigmask(how, set, before);
}

void fault_exits_follow(const struct runtime_library *vm) {
  patch_import(vm, "pthread_sigmask", sigmask_instead);
}
