/* Starts and stops sampling. Read this folder in this order:
 *
 *   sampler.c                     the sampler thread's loop
 *   round.c, poll_thread.c        the program's threads, and what is done with each
 *   triggers.c                    which of the three trigger_*.c a thread gets
 *   handler.signal.c              one sample; weight.signal.c gives it its weight
 *   accounts.c                    the totals of time, and why some of it is in no sample
 *   restart.signal.c, signal_*.c  keeping our signal from harming the program
 *
 * There is one sampler, and its thread exists only between sampler_start and sampler_stop. Call
 * these between sampler_control_begin and sampler_control_end, unless they say otherwise. Starting
 * makes a thread and stopping waits for it, so neither is for a hot path. */
#pragma once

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

/* For a process that is about to end without its exit handlers. If samples have left the hosts
 * work, waits for that, for 0.1 s at most. Takes no lock. */
void sampler_await_names(void);

/* Samples the calling thread from here on, if the running sampler has yet to reach it. */
void sampler_find_caller(void);

/* Ends the thread, if there is one, for a call that needs the process to be without it. Only
 * sampler_start starts it again. */
void sampler_suspend(void);

/* In a forked child, whose only thread was `old_tid`: goes on sampling if the parent was, or if
 * `is_suspended` says that it was only suspended. */
void sampler_after_fork(int old_tid, bool is_suspended);

/* ---- Where the options of `start` come from. These need no lock. ---- */

/* The defaults, with those of `vmscope run` over them, with `text` over those. */
vmscope_status options_parse(struct options *parsed, const char *text, bool is_from_outside);

/* The defaults, with those of a collector's arena over them. */
struct arena;
vmscope_status options_of_arena(struct options *parsed, const struct arena *arena,
                                bool is_from_outside);
