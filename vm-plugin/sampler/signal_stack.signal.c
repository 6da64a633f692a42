#include "vm-plugin/sampler/signal_stack.h"

#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/wakeup.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  SMALL_STACK = 128 << 10,
  HANDLER_ROOM = 512,
  /* The kernel's own figure counts the state of matrix units, which few threads ever use. */
  USUAL_FRAME = 3632
};

_Atomic uint64_t signal_stack_added_masks[NSIG];
static _Atomic bool has_met_small_stack;
static bool (*is_sound_for_host)(const stack_t *stack);

void signal_stack_doubt(bool (*is_sound)(const stack_t *stack)) { is_sound_for_host = is_sound; }
bool signal_stack_is_doubted(void) { return is_sound_for_host; }

static stack_t our_stack(const struct thread *thread) {
  struct workspace *workspace = thread->workspace;
  return (stack_t){.ss_sp = workspace->signal_stack, .ss_size = sizeof workspace->signal_stack};
}

bool signal_stack_is_ours(const struct thread *thread, const stack_t *stack) {
  return thread && thread->workspace && stack->ss_sp == our_stack(thread).ss_sp;
}

static size_t least_size(void) {
  size_t frame = getauxval(AT_MINSIGSTKSZ);
  return (frame && frame < USUAL_FRAME ? frame : USUAL_FRAME) + HANDLER_ROOM;
}

static bool changes(_Atomic bool *flag, bool value) {
  return *flag != value && atomic_exchange(flag, value) != value;
}

bool signal_stack_notice(struct thread *thread, const stack_t *stack) {
  bool is_programs = !(stack->ss_flags & SS_DISABLE) && !signal_stack_is_ours(thread, stack);
  bool is_small = is_programs && stack->ss_size <= SMALL_STACK;
  if (is_small && changes(&has_met_small_stack, true)) signal_stack_mask_all_actions();
  if (!thread) return false;
  bool is_sound = is_programs && is_sound_for_host && is_sound_for_host(stack);
  bool has_changed = changes(&thread->has_sound_stack, is_sound);
  return changes(&thread->has_tiny_stack, is_small && stack->ss_size < least_size()) || has_changed;
}

bool signal_stack_install(struct thread *thread) {
  stack_t stack, ours = our_stack(thread);
  if (syscall(SYS_sigaltstack, NULL, &stack) != 0) return false;
  if (!stack.ss_size) syscall(SYS_sigaltstack, &ours, NULL);
  return signal_stack_notice(thread, &stack);
}

/* The kernel takes the thread's signal stack from the context when the handler returns. */
void signal_stack_review(struct thread *thread, ucontext_t *context) {
  if (context->uc_stack.ss_size == 0) context->uc_stack = our_stack(thread);
  if (signal_stack_notice(thread, &context->uc_stack)) wakeup_send_for(thread);
}

uint64_t signal_stack_mask_action(struct sigaction *action) {
  if (!has_met_small_stack || !(action->sa_flags & SA_ONSTACK) || action->sa_handler == SIG_DFL ||
      action->sa_handler == SIG_IGN)
    return 0;
  uint64_t added = signal_mask() & ~action->sa_mask.__val[0];
  action->sa_mask.__val[0] |= added;
  return added;
}

void signal_stack_mask_all_actions(void) {
  for (int signal = 1; has_met_small_stack && signal < NSIG; signal++) {
    struct sigaction action, before;
    if (signal_action(signal, NULL, &action) != 0) continue;
    uint64_t added = signal_stack_mask_action(&action);
    if (!added || signal_action(signal, &action, &before) != 0) continue;
    if (before.sa_handler == action.sa_handler && before.sa_flags == action.sa_flags)
      signal_stack_added_masks[signal] |= added;
    else
      signal_action(signal, &before, NULL); /* the program changed it between our two calls */
  }
}
