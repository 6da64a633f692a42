/* Where the kernel puts the frame of our signal, which must never be where there is no room.
 *
 * A thread's own stack may be near its guard page, so the handler runs on a signal stack, and a
 * thread without one gets ours. A small signal stack of the program's has room for only one handler
 * at a time, so the program's handlers that use it get our signal added to their masks. */
#pragma once

#include "vm-plugin/sampler/thread.h"

#include <signal.h>

/* For the thread itself, which has a workspace: gives it a signal stack if it has none.
 * Returns as signal_stack_notice does. */
bool signal_stack_install(struct thread *thread);

/* The same in the handler, for a thread that was sampled before it could install one. */
void signal_stack_review(struct thread *thread, ucontext_t *context);

/* Takes note of the signal stack that the calling thread has, or is about to have. Returns whether
 * that changes what the sampler thread must do. */
bool signal_stack_notice(struct thread *thread, const stack_t *stack);

bool signal_stack_is_ours(const struct thread *thread, const stack_t *stack);

/* Adds our signal to the mask of an action, if that needs it, and returns what was added. */
uint64_t signal_stack_mask_action(struct sigaction *action);

/* Does so for all the actions that the program has now. */
void signal_stack_mask_all_actions(void);

/* What was added to the mask of each signal's present action. */
extern _Atomic uint64_t signal_stack_added_masks[NSIG];

/* For a host whose VM may free a signal stack that a thread still has. A thread's signal is then
 * handled on its own stack, until `is_sound`, which runs in that thread and perhaps in the signal
 * handler, has said otherwise. To be called before sampling first starts. */
void signal_stack_doubt(bool (*is_sound)(const stack_t *stack));
bool signal_stack_is_doubted(void);
