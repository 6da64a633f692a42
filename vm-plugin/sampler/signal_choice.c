#include "vm-plugin/sampler/signal_choice.h"

#include "vm-plugin/output/output.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/signal_stack.h"
#include "vm-plugin/sampler/trigger_timer.h"
#include "vm-plugin/sampler/wakeup.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Programs number their real-time signals from both ends. */
enum { LEFT_TO_OTHERS = 4 };

struct signal_choice signal_choice;
static _Atomic bool was_sigurg_ignored;
static _Atomic uint64_t kept_off, given_up; /* for the moment, and for good */

void signal_keep_off_sigurg(void) { given_up |= signal_bit(SIGURG); }

static bool is_free(int signal, const struct sigaction *action) {
  return action->sa_handler == SIG_DFL || action->sa_sigaction == handler_on_signal ||
         (signal == SIGURG && action->sa_handler == SIG_IGN); /* which is its default anyway */
}

static bool take(int signal, int flags, int other) {
  struct sigaction before;
  if (!signal || signal == other || (kept_off | given_up) & signal_bit(signal) ||
      signal_action(signal, NULL, &before) != 0)
    return false;
  /* A program that saves and restores a handler with signal() loses its flags. */
  if (before.sa_sigaction == handler_on_signal &&
      (before.sa_flags & (SA_SIGINFO | SA_ONSTACK)) == (SA_SIGINFO | flags))
    return true;
  if (!is_free(signal, &before)) return false;
  struct sigaction ours = {.sa_sigaction = handler_on_signal,
                           .sa_flags = SA_SIGINFO | SA_RESTART | flags};
  /* sigfillset leaves out glibc's own two, for setuid and pthread_cancel. */
  memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
  if (signal_action(signal, &ours, &before) != 0) return false;
  if (signal == SIGURG && before.sa_sigaction != handler_on_signal)
    was_sigurg_ignored = before.sa_handler == SIG_IGN;
  if (is_free(signal, &before)) return true;
  signal_action(signal, &before, NULL); /* the program took it between our two calls */
  return false;
}

/* A runtime that handles every signal, as Go's does, leaves only the first real-time one. */
static int take_real_time(int last, int flags, int other) {
  if (take(last, flags, other)) return last;
  for (int signal = SIGRTMAX - LEFT_TO_OTHERS; signal >= SIGRTMIN; signal--)
    if (take(signal, flags, other)) return signal;
  return 0;
}

bool signal_claim(void) {
  signal_choice.usual = take(SIGURG, SA_ONSTACK, 0) ? SIGURG
                        : take(SIGSTKFLT, SA_ONSTACK, 0)
                            ? SIGSTKFLT
                            : take_real_time(signal_choice.usual, SA_ONSTACK, signal_choice.plain);
  if (signal_stack_is_doubted())
    signal_choice.plain = take_real_time(signal_choice.plain, 0, signal_choice.usual);
  return signal_choice.usual;
}

static bool is_in_use(int signal) {
  return signal > 0 && signal < NSIG && handler_state.is_sampling &&
         (signal_mask() | kept_off) & signal_bit(signal) && output_is_ours();
}

/* In the caller. Returns false if one was not ours, which is put back. */
static bool drop_pending(uint64_t mask) {
  siginfo_t information;
  long signal;
  do signal = syscall(SYS_rt_sigtimedwait, &mask, &information, &(struct timespec){0}, sizeof mask);
  while (signal > 0 && (information.si_code == SI_TIMER || information.si_code == POLL_IN));
  if (signal > 0) syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, &information);
  return signal <= 0;
}

/* A thread that blocks the signal may still have one pending. Ignoring it ends those in every
 * thread. */
static void leave(int signal) {
  /* With no thread to move them to another signal, the timers end. */
  for (size_t i = 0; handler_state.is_threadless && i < thread_count; i++) timer_stop(threads[i]);
  wakeup_wait_for_safety();
  struct sigaction ours;
  if (drop_pending(signal_bit(signal)) && program_has_threads() &&
      signal_action(signal, &(struct sigaction){.sa_handler = SIG_IGN}, &ours) == 0)
    signal_action(signal, &ours, NULL);
}

sighandler_t signal_displaced(int signal) {
  return signal == SIGURG && was_sigurg_ignored ? SIG_IGN : SIG_DFL;
}

void signal_release(void) {
  for (uint64_t ours = signal_mask(); ours; ours &= ours - 1) {
    int signal = 1 + __builtin_ctzll(ours);
    struct sigaction action;
    if (signal_action(signal, NULL, &action) != 0 || action.sa_sigaction != handler_on_signal)
      continue;
    signal_action(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    signal_action(signal, &(struct sigaction){.sa_handler = signal_displaced(signal)}, NULL);
  }
  signal_choice.usual = signal_choice.plain = 0;
  for (int tries = 0; handler_state.running && tries < 100; tries++) usleep(1000);
}

void signal_before_action(int signal, void (*handler)(int)) {
  bool is_harmless = handler == SIG_IGN || (signal == SIGURG && handler == SIG_DFL) ||
                     (uintptr_t)handler == (uintptr_t)handler_on_signal;
  if (is_harmless || !is_in_use(signal)) return;
  kept_off |= signal_bit(signal);
  leave(signal);
}

void signal_after_action(int signal) {
  if (is_in_use(signal) && !(kept_off & signal_bit(signal))) wakeup_send();
  if (signal > 0 && signal < NSIG) kept_off &= ~signal_bit(signal);
}

void signal_give_up(uint64_t mask) {
  uint64_t ours = mask & signal_mask();
  if (!ours || !output_is_ours() || (atomic_fetch_or(&given_up, mask) & ours) == ours) return;
  for (; ours; ours &= ours - 1) leave(1 + __builtin_ctzll(ours));
}

void signal_before_exec(void) {
  if (signal_choice.usual == SIGSTKFLT) drop_pending(signal_bit(signal_choice.usual));
}

bool signal_send(pid_t pid, pid_t tid, int signal) {
  /* exec discards a pending signal that claims to come from a timer. */
  siginfo_t information = {.si_signo = signal, .si_code = SI_TIMER};
  return syscall(SYS_rt_tgsigqueueinfo, pid, tid, signal, &information) == 0;
}
