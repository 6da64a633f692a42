/* The system calls that even a timer's or a perf event's signal can end early. Part of the signal
 * handler. There are two kinds:
 *
 * - A wait with a signal mask of its own, such as ppoll, in a thread that otherwise blocks our
 *   signal. The signal has been pending, so the call fails at once, and can simply be made again.
 * - io_uring_enter, which does inside its wait what the kernel has put off until the call's end.
 *
 * A handler is not told a call's number, but these few can be told apart by their arguments. */
#ifndef VM_PLUGIN_SAMPLER_INTERRUPTIBLE_H
#define VM_PLUGIN_SAMPLER_INTERRUPTIBLE_H

#include "vm-plugin/machine/machine.h"

/* For a call that is known to be of the first kind: its number, or -1 if it is not to be repeated.
 */
long interruptible_number(const struct system_call *call);

/* Whether this is an io_uring_enter that may have ended before what it waited for. */
bool interruptible_is_unfinished_ring_wait(const struct system_call *call);

/* Waits on, for such a call that has not failed, and returns its result. `is_first_kind` means that
 * it was surely cut short. */
long interruptible_finish_ring_wait(const struct system_call *call, bool is_first_kind);

#endif
