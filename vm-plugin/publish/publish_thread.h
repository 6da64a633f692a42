/* The thread that publishing needs: it runs the hosts' upkeep while the sampler does not. It exists
 * only while publishing is on. Call these under LOCK_CONTROL. */
#ifndef VM_PLUGIN_PUBLISH_PUBLISH_THREAD_H
#define VM_PLUGIN_PUBLISH_PUBLISH_THREAD_H

#include "protocol/vmscope.h"

#include <stdbool.h>

/* Starts the thread if publishing is on, unless it runs. */
vmscope_status publish_thread_start(void);

/* Ends the thread, for the process's exit or for a call that needs the process to be without it. */
void publish_thread_stop(bool is_exiting);

void publish_thread_after_fork(void);

/* These two need no lock. The second tells whether the caller has the program's descriptors. */
bool publish_thread_is_running(void);
bool publish_thread_sees_descriptors(void);

#endif
