/* Registering a host, and what any host uses outside the signal handler. docs/hosting.md is the
 * guide to the whole kit.
 *
 * A host fills in a `struct host` and registers it with HOST; stack/host.h says when each of its
 * functions is called. Besides the functions below, it may use these from the headers included
 * here, on any thread, and nothing else from them:
 *
 *   report_property(key, value)     a fact for `info`, such as "vm"
 *   report_note(key, text)          a sentence that every report shows; an empty one withdraws it
 *   report_retained(key, how, ...)  records that every later stream is told again
 *   report_refresh(key)             repeats those before a reader could forget them
 *   report_once(records)            records that no later stream needs
 *   lock, try_lock, unlock          LOCK_HOSTS for what a host shares between threads; LOCK_UPKEEP,
 *                                   taken first, for what it shares with its `upkeep`
 *   process_program                 the path of the program
 *   sandbox_keeps_us_out()          true once a system call of ours could kill the process: a hook
 *                                   that the VM calls must then return at once
 *   recorder_folder()               the folder of libvmscope.so
 *   memory_is_readable, memory_begin, memory_read, memory_read_slowly, memory_allows
 *                                   reading the VM's memory without a fault
 *
 * A fork waits for both locks, so a child inherits neither held. Reports take a later lock of their
 * own and never wait for a reader. The functions below take no lock. */
#pragma once

#include "protocol/base/sandbox.h"
#include "protocol/stream/options.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/stack/host.h"

#include <signal.h>
#include <stdio.h>

/* The options that sampling runs with, or NULL while it is off. */
const struct options *host_options(void);

/* The options that `start` would run with if it were given `query`. */
vmscope_status host_parse_options(const char *query, struct options *options);

/* Whether a `vmscope run` that started this process, or an ancestor, is still collecting. */
bool host_is_under_run(void);

/* Whether the program has, or may have, more than one thread beside ours. */
bool host_program_has_threads(void);

/* Whether code is being published to other profilers. If so, a host reports all of its code, and
 * its `upkeep` runs, even while sampling is off. */
bool host_is_publishing(void);

/* Whether this process is under a `vmscope run` that was not told to publish to VTune. */
bool host_run_omits_vtune(void);

/* Brackets work of ours on one of the program's threads, which is then neither sampled nor counted
 * as the program's time. Brackets nest. */
void host_work_begin(void);
void host_work_end(void);

/* Adds time that the host has just spent to the cost that a profile states. The first takes wall
 * time, which is cheap to measure but includes any wait for a CPU; the second takes CPU time. */
void host_charge(uint64_t nanoseconds);
void host_charge_cpu(uint64_t nanoseconds);

/* For `upkeep`: a function of the VM with which the stack of a coroutine begins. A stack that ends
 * there is whole, whatever the function's unwind entry says. */
void host_mark_outermost(uint64_t start, uint64_t size);

/* The rest describe the VM, and are called before sampling first starts. */

/* All of its generated code keeps frame pointers, so stacks may be walked by them. */
void host_trust_frame_pointers(void);

/* It writes a log to a file from tmpfile. Under `vmscope run`, this is asked about each call of
 * that, and may give the code at `caller` a stream of the host's own instead. Else it gives NULL.
 */
extern FILE *(*host_temporary_file)(const void *caller);

/* Under `vmscope run`, this is called before the program's setuid. */
extern void (*host_before_user_change)(uid_t user);

/* It uses SIGURG itself, so sampling takes another signal. */
void host_avoid_sigurg(void);

/* It may free a signal stack that a thread still has. A thread's signal is then handled on its own
 * stack until `is_sound` approves. That runs in the thread, perhaps in the signal handler. */
void host_check_signal_stacks(bool (*is_sound)(const stack_t *stack));
