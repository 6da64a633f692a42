/* Undoes what our signal does to a system call. Part of the signal handler.
 *
 * We only signal a thread that is running, but it may be just going into a call, or just waking in
 * one. SA_RESTART covers plain reads and waits. It does not cover sleeps, polls and calls with a
 * timeout, which fail with EINTR, nor a long transfer, which comes back short. Those are made
 * again, or finished, here. An interruption that may be due to one of the program's own signals is
 * left as it is. */
#ifndef VM_PLUGIN_SAMPLER_RESUME_H
#define VM_PLUGIN_SAMPLER_RESUME_H

#include "vm-plugin/machine/machine.h"

enum resumption {
  RESUME_NOTHING,     /* nothing more is needed */
  RESUME_HERE,        /* the call is to be finished in the handler */
  RESUME_ON_OWN_STACK /* and the program's handlers, which may run meanwhile, expect its own stack
                       */
};

/* Arranges for the call to be made again, or says how resume_finish is to deal with it. */
enum resumption resume_prepare(ucontext_t *context, const struct system_call *call);

/* Finishes the call inside the handler, under the program's signal mask. It may wait, or never
 * return, just as the call itself might have. */
void resume_finish(ucontext_t *context, const struct system_call *call, enum resumption how,
                   int our_signal);

/* Whether a signal that arrives in this call may have been blocked before it. */
bool call_may_unblock(const struct system_call *call);

/* Whether a thread that is found at the end of this call has most likely just been woken. */
bool call_is_a_wait(const struct system_call *call);

#endif
