/* What the listener, the C library's overrides and the other primitives ask of control.c. Any
 * thread may call these, but not the signal handler. The two that only ask need LOCK_CONTROL; the
 * others take it, and may start or stop the sampler thread. */
#pragma once

#include "protocol/base/sandbox.h"
#include "vm-plugin/sampler/sampler.h"

/* Whether `vmscope run` is being given samples, whatever the program does. Under LOCK_CONTROL. */
bool control_is_run_sampling(void);

/* Whether a client who has attached is being given samples. Under LOCK_CONTROL. */
bool control_is_attached(void);

/* Records into the arena in `descriptor`, sampling or paused as that says, and gives its identity.
 * Called again with the same arena, it catches up and follows what that says by now. */
vmscope_status control_attach(int descriptor, uint64_t *identity);

/* The client of that arena has gone: all who record into it stop. */
void control_detach(uint64_t identity);

/* Stops if the client has paused, finished or died. Returns whether one is still attached. */
bool control_follow_client(void);

/* Stops the sampling that a client began with `start`, unless the program has taken it over. */
void control_stop_for_client(void);

/* Ends our threads for a call that needs the process to be without them. Returns whether
 * control_resume must follow. */
bool control_suspend(void);
void control_resume(void);

/* The same, for a caller that decides for itself whether the child of a fork resumes. */
bool control_suspend_for_fork(void);

/* The program is about to install a seccomp filter that may kill for these calls. If we need one of
 * them, sampling ends for good, and the recorder makes no system call from then on. */
void control_before_filter(struct fatal_calls fatal);

/* For control.c: a forked child has none of its parent's connections to other processes. */
void connections_after_fork(void);

/* For a `clone` that makes a process as fork does, but calls no fork handlers. If the first returns
 * true, both processes must call the second. */
bool control_before_clone(void);
void control_after_clone(bool is_child);
