/* Preloaded into a VM under `vmscope run --paused`, it turns sampling of the main thread on and
 * off, in the same way for every VM. It reads lines on the socket that BENCH_SOCKET names, and
 * answers each with one byte:
 *
 *   vmscope OPTIONS      start, with these options
 *   timer|perf|thread HZ the least that this trigger can cost: it signals an empty handler
 *   off
 */
#include "protocol/base/clock.h"
#include "protocol/vmscope.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EMPTY_SIGNAL (SIGRTMIN + 2)

static clockid_t main_clock;
static uint64_t period;
static timer_t timer;
static int event = -1;
static pthread_t sender;
static atomic_bool is_sending;

static void ignore(int signal) { (void)signal; }

/* An interval below the tick fires at every tick. */
static bool start_timer(void) {
  struct timespec half = timespec_of(period / 2);
  return timer_settime(timer, 0, &(struct itimerspec){half, half}, NULL) == 0;
}

static bool start_perf(void) {
  struct perf_event_attr attributes = {.size = sizeof attributes,
                                       .type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_TASK_CLOCK,
                                       .sample_period = period,
                                       .exclude_kernel = 1};
  event = (int)syscall(SYS_perf_event_open, &attributes, getpid(), -1, -1, 0);
  return event >= 0 &&
         fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, getpid()}) == 0 &&
         fcntl(event, F_SETSIG, EMPTY_SIGNAL) == 0 && fcntl(event, F_SETFL, O_ASYNC) == 0;
}

static void *send_signals(void *unused) {
  prctl(PR_SET_TIMERSLACK, 1);
  for (uint64_t due = clock_now() + period; is_sending; due += period) {
    struct timespec until = timespec_of(due);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    tgkill(getpid(), getpid(), EMPTY_SIGNAL);
  }
  return unused;
}

static bool start_thread(void) {
  is_sending = true;
  return pthread_create(&sender, NULL, send_signals, NULL) == 0;
}

static bool turn_off(void) {
  if (atomic_exchange(&is_sending, false)) pthread_join(sender, NULL);
  if (event >= 0) close(event);
  event = -1;
  return timer_settime(timer, 0, &(struct itimerspec){0}, NULL) == 0 && !vmscope_stop();
}

static bool obey(const char *word, const char *rest) {
  if (strcmp(word, "off") == 0) return turn_off();
  if (strcmp(word, "vmscope") == 0) return !vmscope_start(rest);
  struct sigaction empty = {.sa_handler = ignore, .sa_flags = SA_RESTART};
  sigaction(EMPTY_SIGNAL, &empty, NULL);
  period = SECOND / strtoul(rest, NULL, 10);
  return strcmp(word, "timer") == 0  ? start_timer()
         : strcmp(word, "perf") == 0 ? start_perf()
                                     : start_thread();
}

static void *serve(void *socket) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  struct sigevent signal = {
      .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = EMPTY_SIGNAL, ._sigev_un._tid = getpid()};
  if (timer_create(main_clock, &signal, &timer) != 0) abort();
  char line[256];
  for (ssize_t size; (size = read((int)(long)socket, line, sizeof line - 1)) > 0;) {
    line[size - 1] = '\0';
    char *rest = line;
    const char *word = strsep(&rest, " ");
    if (write((int)(long)socket, obey(word, rest) ? "y" : "n", 1) != 1) break;
  }
  return NULL;
}

__attribute__((constructor)) static void on_load(void) {
  const char *socket = getenv("BENCH_SOCKET");
  pthread_t server;
  pthread_getcpuclockid(pthread_self(), &main_clock);
  if (socket) pthread_create(&server, NULL, serve, (void *)strtol(socket, NULL, 10));
}
