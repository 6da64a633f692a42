/* Our one thread in someone else's process. It takes no signals, shares no descriptors, and does
 * not keep the process alive. */
#ifndef VM_PLUGIN_SAMPLER_OWN_THREAD_H
#define VM_PLUGIN_SAMPLER_OWN_THREAD_H

#include "protocol/vmscope.h"

#include <stdbool.h>

vmscope_status own_thread_start(void (*run)(void));

/* Ends the thread's sleep and waits for it. An exit may come from a signal handler that interrupted
 * the holder of a lock, so then it waits only for so long. */
void own_thread_stop(bool is_exiting);

/* After own_thread_stop: waits the moment that the kernel needs to remove the thread. */
void own_thread_await_gone(void);

/* Whether the program itself has, or may have, more than one thread. */
bool program_has_threads(void);

/* For the thread itself: sleeps until that time. Returns false when it is to end. */
bool own_thread_sleep(uint64_t until);

/* For the thread itself: ends the process if all of the program's threads have ended. */
void own_thread_leave_if_alone(void);

#endif
