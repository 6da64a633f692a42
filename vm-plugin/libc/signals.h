/* Keeps our signal out of the program's way, at the moment that the program does something about
 * signals. All of these are safe in a signal handler, and take the function that they stand in for.
 */
#ifndef VM_PLUGIN_LIBC_SIGNALS_H
#define VM_PLUGIN_LIBC_SIGNALS_H

#include "vm-plugin/libc/entry.h"

/* The triggers move to another signal before the program takes theirs. A handler that runs on a
 * small signal stack blocks ours. The program is shown neither that nor our handler. */
int signals_set_action(action_setter *set, int signal, const struct sigaction *action,
                       struct sigaction *before);
sighandler_t signals_set_handler(handler_setter *set, int signal, sighandler_t handler);

/* A thread has our signal stack whenever it has none of its own, and is not shown that either: some
 * runtimes free whatever stack they find. */
int signals_set_stack(stack_setter *set, const stack_t *stack, stack_t *before);

/* The set that a wait for signals is to have. A program that waits for all signals does not get
 * ours; one that names ours among a few does, and the triggers move. */
const sigset_t *signals_leave_ours_out(const sigset_t *set, sigset_t *copy);

#endif
