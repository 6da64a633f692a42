#include "vm-plugin/sampler/sampler.h"

#include "protocol/base/error.h"
#include "vm-plugin/host.h"
#include "vm-plugin/locks.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/own_thread.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/round.h"
#include "vm-plugin/sampler/signal_choice.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLOW_ROUND (10 * MILLISECOND) /* between rounds, while no thread needs the full rate */
#define SLOW_AFTER (2 * SECOND)
#define CHILD_RESETS_WITHIN (20 * MILLISECOND)
#define BUDGET_WINDOW (500 * MILLISECOND)
/* The budget is a ceiling, and a sample also costs what no clock of ours sees, such as caches. */
#define BUDGET_AIM 0.6
#define FIRST_SAMPLE_COST (40 * MICROSECOND) /* assumed until it has been measured */

static void run(void);

static struct own_thread sampler = {.name = "vmscope", .run = run};
static struct options options;
static _Atomic bool is_running;
static uint64_t interruptions_told, forked_at;

struct schedule {
  struct round round;
  uint64_t round_due, upkeep_due, budget_due;
  uint64_t last_round;
  bool is_slow;
};

static void upkeep(bool is_last) {
  libraries_scan();
  FOR_HOSTS(host) if ((*host)->upkeep)(*host)->upkeep(is_last);
  uint64_t interrupted = handler_state.interrupted;
  if (interrupted != interruptions_told) {
    char text[200];
    (void)snprintf(text, sizeof text,
                   "Sampling interrupted %" PRIu64 " system calls that it could not resume, since "
                   "they were not made by a C library function that it knows; they got EINTR.",
                   interruptions_told = interrupted);
    report_note("interrupted", text);
  }
  accounts_settle();
  output_flush();
}

void sampler_catch_up(void) {
  lock(LOCK_UPKEEP);
  upkeep(false);
  unlock(LOCK_UPKEEP);
}

static uint64_t clamp_period(double period) {
  double least = (double)SECOND / (double)options.rate, most = (double)SECOND / RATE_LEAST;
  return (uint64_t)(period < least ? least : period > most ? most : period);
}

/* Slows down at once, and speeds up by steps. */
static void follow_budget(struct schedule *schedule) {
  struct round *round = &schedule->round;
  if (options.budget == 0 || round->now < schedule->budget_due) return;
  schedule->budget_due = round->now + BUDGET_WINDOW;
  double excess = accounts_take_cost() / (options.budget / 100 * BUDGET_AIM);
  round->period = clamp_period((double)round->period * (excess < 0.75 ? 0.75 : excess));
}

/* Returns false if nobody is left to read the samples. */
static bool run_upkeep(struct schedule *schedule) {
  /* A ring holds about 500 of the deepest stacks. */
  uint64_t interval = schedule->round.period < MILLISECOND ? 30 * MILLISECOND : 100 * MILLISECOND;
  schedule->upkeep_due = schedule->round.now + interval;
  if (!try_lock(LOCK_UPKEEP)) return true; /* a fork is under way; its time must be sampled */
  upkeep(false);
  follow_budget(schedule);
  unlock(LOCK_UPKEEP);
  if (schedule->round.now - schedule->round.active > IDLE_AFTER)
    own_thread_leave_if_alone(&sampler, proc_thread_count());
  return output_has_reader();
}

/* Deadlines follow one another, so that waking a little late does not lower the rate. */
static void run_round(struct schedule *schedule) {
  struct round *round = &schedule->round;
  uint64_t lateness = round->now - schedule->round_due;
  round->missed = lateness > 2 * round->period ? lateness : 0;
  if (round->missed) schedule->round_due = round->now;
  round->watched = schedule->is_slow ? 0 : round->now - schedule->last_round;
  schedule->last_round = round->now;
  round_run(round);
  schedule->is_slow = round->now - round->needed > SLOW_AFTER && round->period < SLOW_ROUND;
  uint64_t mean = schedule->is_slow ? SLOW_ROUND : round->period;
  schedule->round_due += mean / 2 + round_random(round, mean);
}

/* A short slice lets a waking thread run at once, without any privilege. From Linux 6.12 on. */
static void ask_to_wake_promptly(void) {
  prctl(PR_SET_TIMERSLACK, 1);
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
  } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                  .slice = 100 * MICROSECOND};
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void run(void) {
  proc_open(sampler.has_own_descriptors);
  ask_to_wake_promptly();
  struct schedule schedule = {.last_round = clock_now()};
  struct round *round = &schedule.round;
  round_open(round, &options);
  round->quiet_until = forked_at + CHILD_RESETS_WITHIN;
  round->period = clamp_period(options.budget == 0 ? 0 : FIRST_SAMPLE_COST * 100 / options.budget);
  schedule.round_due = round->now + round_random(round, round->period);
  schedule.upkeep_due = round->now + 30 * MILLISECOND;
  schedule.budget_due = round->now + BUDGET_WINDOW;
  lock(LOCK_UPKEEP);
  accounts_open(&options);
  unlock(LOCK_UPKEEP);

  while (own_thread_sleep(&sampler, schedule.round_due < schedule.upkeep_due
                                        ? schedule.round_due
                                        : schedule.upkeep_due)) {
    round->now = clock_now();
    if (round->now >= schedule.round_due) run_round(&schedule);
    /* Chores that are nearly due are done now, which saves waking for them. */
    if (round->now + SLOW_ROUND >= schedule.upkeep_due && !run_upkeep(&schedule)) break;
  }

  handler_state.is_sampling = false;
  round_close(round);
  lock(LOCK_UPKEEP);
  upkeep(true);
  accounts_close();
  unlock(LOCK_UPKEEP);
}

/* The calling thread's first sample then needs no room on its own stack. */
static void equip_caller(void) {
  struct thread *thread = thread_find(gettid());
  if (!thread) thread = thread_add(gettid());
  stack_t stack;
  if (!thread || !thread_equip(thread) || sigaltstack(NULL, &stack) != 0 || stack.ss_size) return;
  struct workspace *workspace = thread->workspace;
  stack = (stack_t){.ss_sp = workspace->signal_stack, .ss_size = sizeof workspace->signal_stack};
  sigaltstack(&stack, NULL);
}

vmscope_status sampler_start(const struct options *wanted) {
  if (!signal_claim())
    return error_set(VMSCOPE_SYSTEM, "the program handles SIGURG and every real-time signal, so "
                                     "none is left to sample with");
  options = *wanted;
  if (!own_threads_include(gettid())) equip_caller();
  handler_state.is_wall_mode = options.mode == MODE_WALL;
  handler_state.is_sampling = true;
  vmscope_status status = own_thread_start(&sampler);
  is_running = !status;
  if (status) handler_state.is_sampling = false;
  return status;
}

void sampler_stop(bool is_exiting) {
  if (!is_running) return;
  handler_state.is_sampling = false;
  own_thread_stop(&sampler, is_exiting);
  is_running = false;
}

const struct options *sampler_options(void) {
  return is_running && handler_state.is_sampling ? &options : NULL;
}

bool sampler_step_aside(void) {
  if (!sampler_options()) return false;
  sampler_stop(false);
  own_thread_await_gone(&sampler);
  return true;
}

void sampler_step_back(void) {
  if (sampler_start(&options)) report_note("start", vmscope_error());
}

void sampler_after_fork(int old_tid) {
  bool was_sampling = sampler_options();
  is_running = handler_state.is_sampling = false;
  forked_at = clock_now();
  handler_state.interrupted = interruptions_told;
  own_threads_after_fork();
  threads_after_fork(old_tid);
  accounts_after_fork();
  if (was_sampling) sampler_step_back();
}
