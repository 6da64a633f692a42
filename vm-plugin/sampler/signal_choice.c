#include "vm-plugin/sampler/signal_choice.h"

#include "vm-plugin/sampler/handler.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Programs number their real-time signals from both ends. */
enum { LEFT_TO_OTHERS = 4 };

static int chosen = SIGURG;
static unsigned kept_off;

void signal_keep_off(unsigned what) { kept_off |= what; }

static bool is_free(int signal, const struct sigaction *action) {
  return action->sa_handler == SIG_DFL || action->sa_sigaction == handler_on_signal ||
         (signal == SIGURG && action->sa_handler == SIG_IGN); /* which is its default anyway */
}

static bool take(int signal) {
  struct sigaction before;
  if (signal == SIGURG && kept_off & KEEP_OFF_SIGURG) return false;
  if (sigaction(signal, NULL, &before) != 0) return false;
  /* A program that saves and restores a handler with signal() loses its flags. */
  if (before.sa_sigaction == handler_on_signal && before.sa_flags & SA_SIGINFO) return true;
  if (!is_free(signal, &before)) return false;
  struct sigaction ours = {.sa_sigaction = handler_on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  if (!(kept_off & KEEP_OFF_SIGNAL_STACKS)) ours.sa_flags |= SA_ONSTACK;
  /* sigfillset leaves out glibc's own two, for setuid and pthread_cancel. */
  memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
  if (sigaction(signal, &ours, &before) != 0) return false;
  if (is_free(signal, &before)) return true;
  sigaction(signal, &before, NULL); /* the program took it between our two calls */
  return false;
}

int signal_claim(void) {
  if (take(SIGURG)) return chosen = SIGURG;
  if (take(chosen)) return chosen;
  for (int signal = SIGRTMAX - LEFT_TO_OTHERS; signal >= SIGRTMIN + LEFT_TO_OTHERS; signal--)
    if (take(signal)) return chosen = signal;
  return 0;
}

bool signal_send(pid_t pid, pid_t tid, int signal) {
  /* exec discards a pending signal that claims to come from a timer. */
  siginfo_t information = {.si_signo = signal, .si_code = SI_TIMER};
  return syscall(SYS_rt_tgsigqueueinfo, pid, tid, signal, &information) == 0;
}
