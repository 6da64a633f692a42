#include "recording/supervisor/signals.h"

#include "protocol/base/clock.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Between checks, if no descriptor is left for a signalfd. */
#define POLL_INTERVAL (20 * MILLISECOND)

void signals_block(const int *signals, sigset_t *watched, sigset_t *original) {
  sigemptyset(watched);
  while (*signals) sigaddset(watched, *signals++);
  sigset_t blocked = *watched;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &blocked, original);
}

int signals_wait(const sigset_t *watched, int descriptor, uint64_t deadline) {
  uint64_t now = clock_now(), delay = deadline > now ? deadline - now : 0;
  struct timespec timeout = timespec_of(delay);
  if (descriptor >= 0) {
    struct pollfd watches[] = {{descriptor, POLLIN, 0},
                               {signalfd(-1, watched, SFD_CLOEXEC), POLLIN, 0}};
    if (watches[1].fd < 0 && delay > POLL_INTERVAL) timeout = timespec_of(POLL_INTERVAL);
    ppoll(watches, 2, &timeout, NULL);
    if (watches[1].fd >= 0) close(watches[1].fd);
    timeout = timespec_of(0);
  }
  int signal = sigtimedwait(watched, NULL, &timeout);
  return signal > 0 ? signal : 0;
}

bool signal_means_end(int signal, bool ignores_keyboard) {
  struct sigaction action;
  if (signal == SIGHUP)
    return sigaction(signal, NULL, &action) != 0 || action.sa_handler != SIG_IGN;
  return signal == SIGTERM || ((signal == SIGINT || signal == SIGQUIT) && !ignores_keyboard);
}
