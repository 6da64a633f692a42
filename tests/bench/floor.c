/* The least that a sampler that sends signals can cost: a thread that signals an empty handler. */
#include "protocol/base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>

#pragma GCC visibility push(default)
void floor_start(int rate);
void floor_stop(void);
#pragma GCC visibility pop

static pthread_t target, sender;
static uint64_t period;
static atomic_bool is_on;

static void ignore(int signal) { (void)signal; }

static void *send_signals(void *unused) {
  prctl(PR_SET_TIMERSLACK, 1);
  for (uint64_t due = clock_now() + period; is_on; due += period) {
    struct timespec until = {(time_t)(due / SECOND), (long)(due % SECOND)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    pthread_kill(target, SIGUSR2);
  }
  return unused;
}

void floor_start(int rate) {
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
  target = pthread_self();
  period = SECOND / (uint64_t)rate;
  is_on = true;
  pthread_create(&sender, NULL, send_signals, NULL);
}

void floor_stop(void) {
  is_on = false;
  pthread_join(sender, NULL);
}
