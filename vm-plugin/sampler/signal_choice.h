/* Which signal we use, and keeping out of the way of a program that wants it.
 *
 * SIGURG is the first choice because it is ignored by default and does not queue. So one that is
 * still on its way cannot kill a program that resets its handlers or calls exec, and none pile up
 * in a thread that blocks it. Next comes SIGSTKFLT, which nothing sends and which does not queue
 * either, and then the real-time signals. */
#pragma once

#include "vm-plugin/sampler/signal_stack.h"

#include <signal.h>

/* Makes sure that a signal has our handler, the same as last time if possible. Returns false if all
 * are taken. The handler stays for good, since a signal may be on its way at any stop. */
bool signal_claim(void);

/* Each is 0 for none. `plain` is handled on the thread's own stack, and is there only where some
 * signal stacks will not do. */
extern struct signal_choice { _Atomic int usual, plain; } signal_choice;

static inline int signal_for(const struct thread *thread) {
  bool is_plain = signal_stack_is_doubted() && !thread->has_sound_stack;
  return is_plain ? signal_choice.plain : signal_choice.usual;
}

static inline uint64_t signal_bit(int signal) { return signal ? UINT64_C(1) << (signal - 1) : 0; }

/* All that we send, as the kernel's mask. */
static inline uint64_t signal_mask(void) {
  return signal_bit(signal_choice.usual) | signal_bit(signal_choice.plain);
}
static inline bool signal_queues(int signal) { return signal >= __SIGRTMIN; }

/* Brackets a change that the program makes to a signal's action. The triggers leave the signal
 * first, if they would do harm with that action. Safe in a signal handler. */
void signal_before_action(int signal, void (*handler)(int));
void signal_after_action(int signal);

/* The action that a signal had before it got our handler. */
sighandler_t signal_displaced(int signal);

/* Once sampling has stopped for good: discards what is pending, gives the signals back, and waits a
 * while for handlers that are still running. */
void signal_release(void);

/* The program waits for these signals, so the triggers leave them for good. */
void signal_give_up(uint64_t mask);

/* Takes a signal that is pending in the caller, if exec would leave it to kill the next program. */
void signal_before_exec(void);

/* For a host whose VM uses SIGURG. To be called before sampling first starts. */
void signal_keep_off_sigurg(void);

bool signal_send(pid_t pid, pid_t tid, int signal);

/* sigaction under the C library's other name, which no sanitizer and no entry module overrides. */
int signal_action(int signal, const struct sigaction *action,
                  struct sigaction *before) __asm__("__sigaction");
