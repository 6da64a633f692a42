/* The sampler thread. It exists only while sampling is on. Call these under LOCK_CONTROL. */
#ifndef VM_PLUGIN_SAMPLER_SAMPLER_H
#define VM_PLUGIN_SAMPLER_SAMPLER_H

#include "protocol/stream/options.h"

/* Take and release LOCK_CONTROL for the work of a primitive. That work is not sampled, and the
 * thread cannot be cancelled in it. They do not nest. */
void sampler_control_begin(void);
void sampler_control_end(void);

/* For a sampler that is stopped. */
vmscope_status sampler_start(const struct options *options);

/* Waits for the thread to end, though not for ever if `is_exiting`. Does nothing if stopped. */
void sampler_stop(bool is_exiting);

/* The options that it runs with, or NULL. Needs no lock. */
const struct options *sampler_options(void);

/* Lets the hosts and the totals catch up, as the thread does by itself several times a second. */
void sampler_catch_up(void);

/* Ends the thread, if there is one, for a call that needs the process to be without it. Returns
 * whether there was: sampler_step_back then starts it again as it was. */
bool sampler_step_aside(void);
void sampler_step_back(void);

/* In a forked child, whose only thread was `old_tid`: goes on sampling if the parent was, or if
 * `is_aside` says that it had only stepped aside. */
void sampler_after_fork(int old_tid, bool is_aside);

#endif
