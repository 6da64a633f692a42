#include "vm-plugin/sampler/sampler.h"

#include "protocol/base/error.h"
#include "protocol/base/sandbox.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/triggers.h"
#include "vm-plugin/sampler/wakeup.h"
#include "vm-plugin/stack/host.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLOW_ROUND (10 * MILLISECOND) /* between rounds, while no thread needs the full rate */
#define WAKING_LONGEST (50 * MICROSECOND)
#define SLOW_AFTER (2 * SECOND)
#define FIRST_HOUSEKEEPING (25 * MILLISECOND)
#define YOUTH (400 * MILLISECOND)
#define CHILD_RESETS_WITHIN (20 * MILLISECOND)
#define BUDGET_WINDOW (500 * MILLISECOND)
/* The budget is a ceiling, and a sample also costs what no clock of ours sees, such as caches. */
#define BUDGET_AIM 0.6
#define FIRST_SAMPLE_COST (40 * MICROSECOND) /* assumed until it has been measured */

static struct options options;
static _Atomic bool is_running;
static uint64_t started_at, forked_at, shortened_told, lengthened_told;
/* The first sampler thread of a process waits before it does anything, since most processes end
 * sooner. `run` and finish_while_delayed race to move it on, and the winner makes the last reports.
 */
enum stage { DELAYED, WORKING, ABANDONED };
static _Atomic enum stage stage;

struct schedule {
  struct round round;
  uint64_t round_due, housekeeping_due, budget_due;
  uint64_t last_round;
  bool is_slow;
};

static void report_count(const char *key, uint64_t count, uint64_t *told, const char *before,
                         const char *after) {
  if (count != *told) report_note_format(key, "%s %" PRIu64 " %s", before, *told = count, after);
}

#define SHORTENED "system calls, which then failed with EINTR or moved fewer bytes than was asked."

/* A process that is killed takes with it the names that its hosts have yet to work out. So while
 * it is young, they wait for no more than a quarter of its age. */
static void note_upkeep(uint32_t answered) {
  uint64_t now = clock_now(), age = now - started_at;
  handler_state.answered = answered;
  handler_state.may_hurry_at = age < YOUTH ? now + age / 4 : UINT64_MAX;
  handler_state.wants_upkeep = false;
}

static void upkeep(bool is_last) {
  uint32_t messages = host_messages;
  if (stage != ABANDONED || handler_state.signals) libraries_scan();
  FOR_HOSTS(host) if ((*host)->upkeep)(*host)->upkeep(is_last);
  report_count("interrupted", handler_state.shortened, &shortened_told,
               "The trigger thread may have cut short",
               handler_state.has_emulated_timer ? SHORTENED
                                                : SHORTENED " The trigger auto does not do that.");
  report_count("lengthened", handler_state.lengthened, &lengthened_told, "Up to",
               "waits in io_uring may have had their timeout twice: a sample fell in them, and the "
               "kernel does not show whether the timeout had passed.");
  accounts_update();
  output_flush();
  note_upkeep(messages);
}

void sampler_await_names(void) {
  uint32_t messages = host_messages;
  /* An upkeep that is under way may have begun before the last message. */
  for (int i = 0; i < 2 && (int32_t)(messages - handler_state.answered) > 0; i++) {
    handler_state.wants_upkeep = true;
    wakeup_send_and_wait();
  }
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

static uint64_t first_period(void) {
  return clamp_period(options.budget == 0 ? 0 : FIRST_SAMPLE_COST * 100 / options.budget);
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
static bool do_housekeeping(struct schedule *schedule) {
  struct round *round = &schedule->round;
  /* A ring holds about 500 of the deepest stacks. */
  schedule->housekeeping_due = round->now + (round->period < MILLISECOND ? 30 : 100) * MILLISECOND;
  accounts_measure_delivery();
  if (try_lock(LOCK_UPKEEP)) { /* or else a fork is under way, and rounds must go on */
    upkeep(false);
    follow_budget(schedule);
    unlock(LOCK_UPKEEP);
  }
  round_do_housekeeping(round);
  output_prepare();
  if (round->now - round->active > IDLE_AFTER)
    own_thread_leave_if_alone(&sampler_thread, proc_thread_count());
  return output_has_reader();
}

/* Opening a perf event can take many milliseconds, so a sample that waits is answered before. */
static void handle_wakeup(struct round *round) {
  uint32_t wakeup = wakeup_pending();
  if (!wakeup) return;
  if (handler_state.wants_stream) {
    output_open_deferred();
    if (handler_state.unwritten) round_write_off(round);
    wakeup_acknowledge_stream();
  }
  if (handler_state.wants_upkeep && try_lock(LOCK_UPKEEP)) {
    upkeep(false);
    unlock(LOCK_UPKEEP);
  }
  round_handle_wakeup(round);
  wakeup_acknowledge(wakeup);
}

/* Deadlines follow one another, so that waking a little late does not lower the rate. */
static void run_round(struct schedule *schedule) {
  struct round *round = &schedule->round;
  uint64_t lateness = round->now - schedule->round_due;
  round->is_overdue = lateness > WAKING_LONGEST;
  round->missed = lateness > 2 * round->period ? lateness : 0;
  if (round->missed) schedule->round_due = round->now;
  round->watched = schedule->is_slow ? 0 : round->now - schedule->last_round;
  schedule->last_round = round->now;
  round_run(round);
  schedule->is_slow = round->now - round->needed > SLOW_AFTER && round->period < SLOW_ROUND;
  uint64_t mean = schedule->is_slow ? SLOW_ROUND : round->period;
  schedule->round_due += mean / 2 + round_random(round, mean);
}

/* Threads that do not register themselves are looked for often just after one was found, and then
 * ever less. */
static void find_threads(struct schedule *schedule) {
  struct round *round = &schedule->round;
  round_find_threads(round);
  uint64_t wait = (round->now - round->found) / 32;
  if (wait < MILLISECOND) wait = MILLISECOND;
  schedule->round_due = wait < IDLE_AFTER ? round->now + wait : UINT64_MAX;
}

/* A short slice lets a waking thread run at once, without any privilege. From Linux 6.12 on. */
static void ask_to_wake_promptly(void) {
  syscall(SYS_prctl, PR_SET_TIMERSLACK, 1L);
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
  } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                  .slice = 100 * MICROSECOND};
  if (sched_getscheduler(0) == SCHED_OTHER) (void)SANDBOX_CALL(sched_setattr, 0, &attributes, 0);
}

static bool sleep_until(uint64_t time) {
  return wakeup_pending() ? !sampler_thread.must_end : own_thread_sleep(&sampler_thread, time);
}

static void work(void) {
  proc_open(sampler_thread.has_own_descriptors);
  ask_to_wake_promptly();
  struct schedule schedule = {.last_round = clock_now()};
  struct round *round = &schedule.round;
  round_open(round, &options, first_period());
  round->quiet_until = forked_at + CHILD_RESETS_WITHIN;
  schedule.round_due = round->now + round_random(round, round->period);
  schedule.housekeeping_due = started_at + FIRST_HOUSEKEEPING;
  schedule.budget_due = round->now + BUDGET_WINDOW;
  bool has_rounds = round_is_needed(&options);

  while (sleep_until(schedule.round_due < schedule.housekeeping_due ? schedule.round_due
                                                                    : schedule.housekeeping_due)) {
    round->now = clock_now();
    uint64_t found = round->found;
    handle_wakeup(round);
    if (round->now >= schedule.round_due) (has_rounds ? run_round : find_threads)(&schedule);
    /* Housekeeping that is nearly due is done now, which saves waking for it. */
    if (round->now + MILLISECOND >= schedule.housekeeping_due && !do_housekeeping(&schedule)) break;
    if (!has_rounds && round->found != found) schedule.round_due = round->now + MILLISECOND / 4;
  }
}

/* Under LOCK_UPKEEP, which it gives back. */
static void finish(void) {
  upkeep(true);
  accounts_close();
  unlock(LOCK_UPKEEP);
}

/* Most processes end before there is anything for this thread to do, and do not wait for it. */
static void run(void) {
  bool may_work = stage == WORKING || sleep_until(started_at + FIRST_HOUSEKEEPING);
  if (atomic_exchange(&stage, WORKING) == ABANDONED) return;
  if (may_work) work();
  handler_state.is_sampling = false;
  round_close();
  lock(LOCK_UPKEEP);
  finish();
}

static bool finish_while_delayed(void) {
  if (!try_lock(LOCK_UPKEEP)) return false;
  enum stage dozing = DELAYED;
  bool is_left = atomic_compare_exchange_strong(&stage, &dozing, ABANDONED);
  if (is_left)
    finish();
  else
    unlock(LOCK_UPKEEP);
  return is_left;
}

/* ---- Without a sampler thread ---- */

/* Once a process has chosen another pid namespace for its children, it can start no thread. Most
 * then only wait for a child. The timer needs no thread, and the reports are made at the end. */

#define NOTABLE_THREADLESS_TIME (20 * MILLISECOND)

static uint64_t threadless_from; /* the process's CPU time */

static void report_threadless(const char *consequence) {
  report_note_format("threadless",
                     "%s chose another pid namespace for its children, after which the kernel "
                     "allows it no sampler thread. So %s.",
                     program_invocation_short_name, consequence);
}

static void start_threadless(void) {
  struct options timer_only = options;
  timer_only.triggers = TRIGGER_TIMER;
  handler_state.is_threadless = true;
  threadless_from = clock_read(CLOCK_PROCESS_CPUTIME_ID);
  output_open_deferred();
  handler_state.wants_stream = handler_state.is_wall_mode = false;
  lock(LOCK_UPKEEP);
  accounts_open(&options);
  unlock(LOCK_UPKEEP);
  triggers_open(&timer_only, first_period());
  if (options.mode == MODE_WALL) report_threadless("its own waits were not sampled from then on");
}

/* An exit may come from a signal handler that interrupted the holder of a lock. */
static void stop_threadless(bool is_exiting) {
  handler_state.is_threadless = false;
  if (!is_exiting) {
    triggers_close();
    lock(LOCK_UPKEEP);
  } else if (!try_lock(LOCK_UPKEEP)) {
    return;
  }
  if (options.mode != MODE_WALL &&
      clock_read(CLOCK_PROCESS_CPUTIME_ID) - threadless_from > NOTABLE_THREADLESS_TIME)
    report_threadless("from then on only the timer sampled it, at the rate of the kernel's tick at "
                      "most, and its generated code may lack names");
  finish();
}

/* ---- Starting and stopping ---- */

vmscope_status sampler_start(const struct options *wanted) {
  vmscope_status status = options_check_kernel(wanted);
  if (status) return status;
  if (!signal_claim())
    return error_set(VMSCOPE_SYSTEM, "the program handles SIGURG, SIGSTKFLT and every real-time "
                                     "signal, so none is left to sample with");
  options = *wanted;
  bool is_first = started_at <= forked_at;
  started_at = clock_now();
  note_upkeep(host_messages);
  bool is_newborn = is_first && triggers_expects_threads() && !round_is_needed(&options);
  stage = is_newborn && !program_has_threads() ? DELAYED : WORKING;
  handler_state.is_wall_mode = options.mode == MODE_WALL;
  handler_state.has_emulated_timer = !clock_tick();
  lock(LOCK_UPKEEP);
  accounts_open(&options);
  unlock(LOCK_UPKEEP);
  triggers_open(&options, first_period());
  handler_state.is_sampling = true;
  sampler_thread.name = "vmscope";
  sampler_thread.run = run;
  status = own_thread_start(&sampler_thread);
  if (status && errno == EINVAL) {
    start_threadless();
    status = VMSCOPE_OK;
  }
  is_running = !status;
  if (status) {
    handler_state.is_sampling = false;
    triggers_close();
  } else if (!own_threads_include(gettid())) {
    triggers_register_caller(false);
    if (is_newborn) triggers_count_birth();
    if (is_newborn) accounts_skip_start();
  }
  return status;
}

void sampler_stop(bool is_exiting) {
  if (!is_running) return;
  handler_state.is_sampling = false;
  if (handler_state.is_threadless)
    stop_threadless(is_exiting);
  else if (!is_exiting || !finish_while_delayed())
    own_thread_stop(&sampler_thread, is_exiting);
  is_running = false;
}

void sampler_find_caller(void) {
  if (!sampler_options() || own_threads_include(gettid())) return;
  const struct thread *thread = thread_find(gettid());
  if (!thread || thread->timer.id < 0) triggers_register_caller(false);
}

const struct options *sampler_options(void) {
  return is_running && handler_state.is_sampling ? &options : NULL;
}

void sampler_suspend(void) {
  if (!sampler_options()) return;
  sampler_stop(false);
  own_thread_await_gone(&sampler_thread);
}

void sampler_after_fork(int old_tid, bool is_suspended) {
  bool was_sampling = sampler_options() || is_suspended;
  is_running = handler_state.is_sampling = handler_state.is_threadless = false;
  forked_at = clock_now();
  handler_state.running = 0;
  handler_state.shortened = shortened_told;
  handler_state.lengthened = lengthened_told;
  wakeup_expect_stream(was_sampling);
  own_threads_after_fork();
  threads_after_fork(old_tid);
  proc_after_fork();
  triggers_after_fork(forked_at + CHILD_RESETS_WITHIN);
  accounts_after_fork();
  if (was_sampling && sampler_start(&options)) report_note("start", vmscope_error());
}

static int cancel_state; /* of the thread that holds LOCK_CONTROL */

void sampler_control_begin(void) {
  int state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  accounts_exclude(true);
  lock(LOCK_CONTROL);
  cancel_state = state;
}

void sampler_control_end(void) {
  int state = cancel_state;
  unlock(LOCK_CONTROL);
  accounts_exclude(false);
  pthread_setcancelstate(state, NULL);
}

/* ---- Options ---- */

vmscope_status options_of_arena(struct options *parsed, const struct arena *arena,
                                bool is_from_outside) {
  char text[ARENA_OPTIONS_SIZE] = "";
  if (arena) memcpy(text, arena->options, sizeof text - 1);
  *parsed = OPTIONS_DEFAULT;
  return options_apply(parsed, text, is_from_outside);
}

vmscope_status options_parse(struct options *parsed, const char *text, bool is_from_outside) {
  vmscope_status status = options_of_arena(parsed, shared_arena(), false);
  return status ? status : options_apply(parsed, text, is_from_outside);
}
