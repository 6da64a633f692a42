/* Which system call a signal has found its thread in. Part of the signal handler. */
#pragma once

#include "vm-plugin/machine/machine.h"

/* As machine_find_system_call, and it also knows the calls that glibc makes through its one routine
 * for those that can be cancelled, as it does from 2.41 on. */
bool call_find(const mcontext_t *context, struct system_call *call);
