#include "vm-plugin/sampler/trigger_timer.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/base/sandbox.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static _Atomic uint64_t tick; /* its address marks the signals of our timers */

uint64_t timer_tick(void) {
  enum { GVISOR_TICK = 10 * MILLISECOND }; /* the step of its CPU clocks */
  if (!tick) tick = clock_tick() ? clock_tick() : GVISOR_TICK;
  return tick;
}

/* Work that repeats must not fall in step with the samples. No gap is less than a tick. */
static uint64_t next_gap(struct timer *timer, uint64_t period) {
  uint64_t spread = period - tick < period / 2 ? period - tick : period / 2;
  return period - spread + hash_random(&timer->random, 2 * spread + 1);
}

/* It repeats by itself, so that a signal that the program ignores does not end it. A tick counts
 * for less where the hypervisor has taken some of it, so "every tick" is a shorter interval. */
static bool set(struct timer *timer, uint64_t due, uint64_t period) {
  struct itimerspec times = {timespec_of(period ? period : tick / 8), timespec_of(due)};
  timer->due = due;
  return syscall(SYS_timer_settime, timer->id, TIMER_ABSTIME, &times, NULL) == 0;
}

static bool begin(struct thread *thread, uint64_t period) {
  struct timer *timer = &thread->timer;
  timer->period = period;
  timer->is_paused = false;
  timer->all = clock_read(thread_clock_of(thread->tid, CLOCK_OF_TICKS));
  timer->user = timer->all ? clock_read(thread_clock_of(thread->tid, CLOCK_OF_USER_TICKS)) : 0;
  return set(timer, timer->all + 1 + (period ? hash_random(&timer->random, period) : 0), period);
}

static uint64_t usable(uint64_t period) { return period > timer_tick() ? period : 0; }

bool timer_start(struct thread *thread, uint64_t period) {
  timer_stop(thread);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                           .sigev_signo = thread->signal,
                           .sigev_value.sival_ptr = (void *)&tick,
                           ._sigev_un._tid = thread->tid};
  int id;
  if (syscall(SYS_timer_create, thread_clock_of(thread->tid, CLOCK_OF_TICKS), &event, &id) != 0)
    return false;
  thread->timer.id = id;
  thread->timer.random = clock_now();
  bool is_set = begin(thread, usable(period));
  thread->timer.origin = thread->timer.all;
  return is_set;
}

void timer_stop(struct thread *thread) {
  int id = atomic_exchange(&thread->timer.id, -1);
  if (id >= 0) syscall(SYS_timer_delete, id);
}

/* From one period to another, the handler makes the change with its next gap. */
void timer_set_period(struct thread *thread, uint64_t period) {
  struct timer *timer = &thread->timer;
  period = usable(period);
  if (timer->id >= 0 && (timer->is_paused || !period != !timer->period))
    begin(thread, period);
  else
    timer->period = period;
}

bool timer_has_sent(const siginfo_t *information) {
  return information->si_code == SI_TIMER && information->si_value.sival_ptr == (void *)&tick;
}

static bool repeats(int which) {
  struct itimerval times;
  return SANDBOX_CALL(getitimer, which, &times) == 0 && timerisset(&times.it_interval) &&
         timerisset(&times.it_value);
}

bool timer_has_rival(void) {
  return thread_count > 1 && (repeats(ITIMER_PROF) || repeats(ITIMER_VIRTUAL));
}

static uint64_t advance(uint64_t *mark, pid_t tid, enum thread_clock which) {
  uint64_t before = *mark;
  *mark = clock_read(thread_clock_of(tid, which));
  return *mark > before ? *mark - before : 0;
}

static struct ticks count_ticks(struct timer *timer, pid_t tid) {
  uint64_t all = advance(&timer->all, tid, CLOCK_OF_TICKS);
  uint64_t user = advance(&timer->user, tid, CLOCK_OF_USER_TICKS);
  return (struct ticks){.due = all, .user = user, .kernel = all > user ? all - user : 0};
}

/* A signal may be on its way. With no period, its handler does not set the timer again. One that
 * has read the period already does, and the next call undoes that. */
uint64_t timer_pause(struct thread *thread) {
  struct timer *timer = &thread->timer;
  timer->period = 0;
  timer->is_paused = true;
  syscall(SYS_timer_settime, timer->id, 0, &(struct itimerspec){0}, NULL);
  return count_ticks(timer, thread->tid).kernel;
}

struct ticks timer_take(struct thread *thread) {
  struct timer *timer = &thread->timer;
  uint64_t period = timer->period;
  struct ticks ticks = count_ticks(timer, 0);
  ticks.longest = 3 * (period + tick) / 2;
  if (!period) return ticks;
  uint64_t due = timer->due;
  for (ticks.due = 0; due <= timer->all; due += next_gap(timer, period)) ticks.due += period;
  set(timer, due, period);
  return ticks;
}
