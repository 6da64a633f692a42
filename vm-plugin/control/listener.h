/* The idle thread that lets other processes in, through a Unix socket. The socket is in the
 * thread's own descriptor table, where the program can neither see nor close it.
 *
 * The thread takes LOCK_CONTROL, so none of these may be called with that held. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>

/* Listens from now on, also in forked children. With `at_once` it returns when the socket is there;
 * without, that comes a moment later, so that a short-lived process never makes one. */
vmscope_status listener_start(bool at_once);

/* Needs no lock. */
bool listener_is_on(void);

/* End the thread and start it again, around a call that needs the process to be without it. They
 * nest, and do nothing in a process that does not listen. */
void listener_suspend(void);
void listener_resume(void);

void listener_before_fork(void);
void listener_after_fork(bool is_child);

/* Removes the socket. */
void listener_at_exit(void);
