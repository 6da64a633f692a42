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

/* Arranges for the call to be made again, or returns true if it needs resume_finish. */
bool resume_prepare(ucontext_t *context, const struct system_call *call);

/* Finishes the call inside the handler, under the program's signal mask. It may wait, or never
 * return, just as the call itself might have. */
void resume_finish(ucontext_t *context, const struct system_call *call, int our_signal);

#endif
