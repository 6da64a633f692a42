/* Which signal we use, and keeping out of the way of a program that wants it.
 *
 * SIGURG is the first choice because it is ignored by default and does not queue. So one that is
 * still on its way cannot kill a program that resets its handlers or calls exec, and none pile up
 * in a thread that blocks it. If the program handles SIGURG we move to a free real-time signal. */
#ifndef VM_PLUGIN_SAMPLER_SIGNAL_CHOICE_H
#define VM_PLUGIN_SAMPLER_SIGNAL_CHOICE_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns a signal that has our handler now, the same as last time if possible; 0 if all are taken.
 * The handler stays for good, since a signal may be on its way at any stop. */
int signal_claim(void);

/* For a host whose VM cannot bear one of our habits. To be called before sampling first starts. */
enum { KEEP_OFF_SIGURG = 1, KEEP_OFF_SIGNAL_STACKS = 2 };
void signal_keep_off(unsigned what);

bool signal_send(pid_t pid, pid_t tid, int signal);

#endif
