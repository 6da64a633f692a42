/* Announces the registry's code to other profilers, whether or not ours is sampling.
 * docs/perf.md is the manual. Not for the signal handler.
 *
 * A format that fails is given up, with a note; the program and the other formats go on. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <stdbool.h>
#include <stdint.h>

/* Begins for `vmscope run`, with the bits of publishing_parse. Unlike the primitive, it writes and
 * loads nothing in a process that never has any code. */
void publish_inherit(uint32_t formats);

/* While this holds, a host reports all of its code, and its upkeep runs. Needs no lock. */
bool publish_is_on(void);

/* Whether `path` leads to a file that this process is publishing to. Needs no lock. */
bool publish_is_writing(const char *path);

/* Code that the calling thread reports between true and false is not announced. They nest. */
void publish_pause(bool begins);

/* The thread that publishing needs: it runs the hosts' upkeep while the sampler does not. It exists
 * only while publishing is on, or once it has been kept. Call these under LOCK_CONTROL. */

/* Has the thread run from now on, for upkeep that cannot wait until sampling begins. */
void publish_thread_keep(void);

/* Starts the thread if it is needed, unless it runs. */
vmscope_status publish_thread_start(void);

/* Ends the thread, for the process's exit or for a call that needs the process to be without it. */
void publish_thread_stop(bool is_exiting);

void publish_thread_after_fork(void);

/* Needs no lock. */
bool publish_thread_is_running(void);
