#include "vm-plugin/libc/signals.h"

#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/signal_stack.h"
#include "vm-plugin/sampler/triggers.h"

#include <errno.h>
#include <unistd.h>

enum { MANY_SIGNALS = 20 };

#define KEEPING_ERRNO(statement)                                                                   \
  do {                                                                                             \
    int saved_errno = errno;                                                                       \
    statement;                                                                                     \
    errno = saved_errno;                                                                           \
  } while (0)

int signals_set_action(action_setter *set, int signal, const struct sigaction *action,
                       struct sigaction *before) {
  if (signal <= 0 || signal >= NSIG) return set(signal, action, before);
  struct sigaction masked;
  uint64_t added = 0;
  if (action) {
    masked = *action;
    KEEPING_ERRNO(signal_before_action(signal, action->sa_handler));
    added = signal_stack_mask_action(&masked);
  }
  int result = set(signal, action ? &masked : NULL, before);
  if (result == 0 && before) before->sa_mask.__val[0] &= ~signal_stack_added_masks[signal];
  if (result == 0 && before && before->sa_sigaction == handler_on_signal)
    *before = (struct sigaction){.sa_handler = signal_displaced(signal)};
  if (result == 0 && action) signal_stack_added_masks[signal] = added;
  if (action) KEEPING_ERRNO(signal_after_action(signal));
  return result;
}

sighandler_t signals_set_handler(handler_setter *set, int signal, sighandler_t handler) {
  KEEPING_ERRNO(signal_before_action(signal, handler));
  sighandler_t before = set(signal, handler);
  KEEPING_ERRNO(signal_after_action(signal));
  return (uintptr_t)before == (uintptr_t)handler_on_signal ? signal_displaced(signal) : before;
}

static void notice(struct thread *thread, const stack_t *stack) {
  if (signal_stack_notice(thread, stack)) triggers_renew(thread);
}

static void install_stack(struct thread *thread) {
  if (thread && thread->workspace && signal_stack_install(thread)) triggers_renew(thread);
}

int signals_set_stack(stack_setter *set, const stack_t *stack, stack_t *before) {
  struct thread *thread = thread_find(gettid());
  if (stack) KEEPING_ERRNO(notice(thread, stack));
  int result = set(stack, before);
  if (result == 0 && before && signal_stack_is_ours(thread, before))
    *before = (stack_t){.ss_flags = SS_DISABLE};
  if (stack) KEEPING_ERRNO(install_stack(thread));
  return result;
}

const sigset_t *signals_leave_ours_out(const sigset_t *set, sigset_t *copy) {
  if (!set) return NULL;
  uint64_t waited = set->__val[0];
  if (__builtin_popcountll(waited) < MANY_SIGNALS) {
    if (waited & signal_mask()) KEEPING_ERRNO(signal_give_up(waited));
    return set;
  }
  *copy = *set;
  copy->__val[0] &= ~signal_mask();
  return copy;
}
