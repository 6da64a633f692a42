/* Undoes what our signal does to a system call. Part of the signal handler.
 *
 * The sampler thread's own signal may find a thread just going into a call, or just waking in one.
 * SA_RESTART covers plain reads and waits. It does not cover sleeps, polls and calls with a
 * timeout, which fail with EINTR, nor a long transfer, which comes back short. Those of the C
 * library are made again, or finished, here, and the others are counted. An interruption that may
 * be due to one of the program's own signals is left as it is.
 *
 * The kernel's triggers do not signal during a call. The first part of restart.signal.c has the few
 * calls that they can still end. */
#pragma once

#include "vm-plugin/sampler/interruption.h"

enum restart {
  RESTART_NOTHING,     /* nothing more is needed */
  RESTART_HERE,        /* the call is to be finished in the handler */
  RESTART_ON_OWN_STACK /* and the program's handlers, which may run meanwhile, expect its own stack
                        */
};

/* Arranges for the call to be made again, or says how restart_finish is to deal with it. */
enum restart restart_prepare(struct interruption *interruption);

/* Finishes the call inside the handler, under the program's signal mask. It may wait, or never
 * return, just as the call itself might have. */
void restart_finish(const struct interruption *interruption, enum restart how);

/* Whether a signal that arrives in this call may have been blocked before it. */
bool call_may_unblock(const struct system_call *call);

/* Whether this is the call that sets a thread's signal mask. */
bool call_sets_mask(const struct system_call *call);

/* Whether a thread that is found at the end of this call has most likely just been woken. */
bool call_is_a_wait(const struct system_call *call);
