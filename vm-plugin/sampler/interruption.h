/* One of our signals, as the parts of the handler share it. */
#pragma once

#include "vm-plugin/sampler/thread.h"

enum { KERNEL_SIGSET_SIZE = 8 };

struct interruption {
  struct thread *thread;
  ucontext_t *context;
  int signal;
  enum trigger trigger; /* 0 for a signal that is not ours, which the program would ignore */
  uint64_t now;
  bool is_in_call;
  struct system_call call;
  /* Where a tick found the thread. Neither is known if the signal was no sample. */
  bool is_from_kernel, is_from_user;
};

/* Whether the thread has the signal blocked, and a call unblocked it with a mask of the call's own.
 */
static inline bool interruption_was_unblocked(const struct interruption *interruption) {
  return interruption->is_in_call &&
         interruption->context->uc_sigmask.__val[0] >> (interruption->signal - 1) & 1;
}
