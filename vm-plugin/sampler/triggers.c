#include "vm-plugin/sampler/triggers.h"

#include "protocol/base/containers.h"
#include "protocol/base/sandbox.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/births.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/signal_stack.h"
#include "vm-plugin/sampler/trigger_perf.h"
#include "vm-plugin/sampler/trigger_timer.h"
#include "vm-plugin/sampler/wakeup.h"
#include "vm-plugin/sampler/weight.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
  JITTER_PERIODS = 20, /* how long a perf event keeps one period, at least */
  SILENT_PERIODS = 3,  /* without a signal, after which a thread's mask is read */
};

#define SHORTEST_FIRST (40 * MICROSECOND)
/* A signal of the program's own CPU timer goes to another thread if it falls in our handler or our
 * thread. The fewer samples we take, the fewer do. */
#define SHORTEST_BESIDE_RIVAL (4 * MILLISECOND)

/* Under LOCK_THREADS. */
static bool is_open;
static unsigned allowed;
static uint64_t period, quiet_until;
static unsigned births;
static bool expects_threads;

/* The sampler thread's own. */
static bool is_perf_refused, is_short_of_descriptors, has_told_rate;
static uint64_t least_perf_period;

void triggers_expect_threads(void) { expects_threads = true; }
bool triggers_expects_threads(void) { return expects_threads; }

static bool may_use_perf(void) { return allowed & TRIGGER_PERF && !is_perf_refused; }

static bool wants_perf(void) {
  return may_use_perf() && (period < timer_tick() || allowed == TRIGGER_PERF);
}

void triggers_open(const struct options *options, uint64_t first_period) {
  lock(LOCK_THREADS);
  is_open = true;
  allowed = options->triggers;
  period = first_period;
  is_perf_refused = is_short_of_descriptors = has_told_rate = false;
  least_perf_period = 0;
  handler_state.wants_perf = wants_perf();
  unlock(LOCK_THREADS);
  signal_stack_mask_all_actions();
  if (handler_state.has_emulated_timer)
    report_note("kernel", "Under gVisor a thread is sampled at most 100 times a second, and the "
                          "signal can come late. So system calls may have more than their share.");
}

void triggers_close(void) {
  lock(LOCK_THREADS);
  is_open = false;
  for (size_t i = 0; i < thread_count; i++) timer_stop(threads[i]);
  unlock(LOCK_THREADS);
  for (size_t i = 0; i < thread_count; i++) perf_detach(threads[i]);
}

void triggers_after_fork(uint64_t until) {
  is_open = false;
  quiet_until = until;
}

/* A thread that blocks our signal may be about to wait for signals, and must not get ours. Under
 * `vmscope run` those waits leave it out, and no handler is reset without our knowing. */
static int harmless_signal_for(const struct thread *thread) {
  int signal = signal_for(thread);
  bool is_quiet = signal != SIGURG && !expects_threads && clock_now() < quiet_until;
  bool may_wait_for_it = thread->blocks_signal && !expects_threads;
  return is_quiet || may_wait_for_it || thread->has_tiny_stack ? 0 : signal;
}

/* Under LOCK_THREADS. Returns false, with errno set, if the kernel refuses. */
static bool arm(struct thread *thread) {
  thread->signal = harmless_signal_for(thread);
  if (!is_open || !thread->signal) {
    timer_stop(thread);
    return true;
  }
  weight_begin(thread, clock_read(thread_clock(thread->tid)));
  if (!thread_map_workspace(thread) || !timer_start(thread, thread->perf_period ? 0 : period))
    return false;
  accounts_add_trigger(TRIGGER_TIMER);
  return true;
}

static bool caller_blocks(int signal) {
  sigset_t mask;
  return pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, signal) == 1;
}

/* The entry is that of an ended thread with the same id, or the sampler thread has just made it. */
static void take_over(struct thread *thread) {
  if (thread_tag_new) thread_tag_new(thread->tid);
  thread->is_reused = true;
  thread->perf_period = thread->perf_first = 0;
  thread->is_busy = false;
  thread->announced = 0;
  thread->epoch = 0;
  if (!thread->workspace) return;
  struct walk *walk = &thread->workspace->walk;
  walk->known_stack = (struct known_stack){0};
  walk->host_hint = NULL;
  walk->thread_name[0] = '\0';
}

void triggers_register_caller(bool is_new) {
  lock(LOCK_THREADS);
  struct thread *known = thread_find(gettid());
  struct thread *thread = is_open ? thread_add(gettid()) : NULL;
  if (thread && known && is_new) take_over(thread);
  if (thread && thread_map_workspace(thread)) {
    signal_stack_install(thread);
    thread->blocks_signal = !expects_threads && caller_blocks(signal_for(thread));
    thread->checked = thread->blocks_signal ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (allowed != TRIGGER_THREAD) arm(thread);
  }
  bool is_time_to_clear = thread && ++births % NEW_THREADS_PER_WAKEUP == 0;
  unlock(LOCK_THREADS);
  if (is_time_to_clear) wakeup_send();
}

void triggers_count_birth(void) {
  lock(LOCK_THREADS);
  struct thread *thread = thread_find(gettid());
  uint64_t timer_period = maximum(period, timer_tick());
  unlock(LOCK_THREADS);
  if (!thread || thread->timer.id < 0 || handler_state.is_wall_mode || !births_count(timer_period))
    return;
  if (handler_state.wants_perf) {
    thread->is_busy = thread->needs_update = true;
    wakeup_wait_for_perf();
  }
  if (!handler_state.wants_perf) births_give_up();
}

void triggers_announce_creator(void) {
  struct thread *thread = gettid() == getpid() ? thread_find(gettid()) : NULL;
  if (!thread || atomic_exchange(&thread->is_walk_taken, true)) return;
  thread_announce_caller(thread, clock_now());
  thread->is_walk_taken = false;
}

/* The program may be in a signal handler that has interrupted the holder of the lock. */
void triggers_renew(struct thread *thread) {
  bool is_done = !thread->perf_period && allowed != TRIGGER_THREAD && try_lock(LOCK_THREADS);
  if (is_done) {
    arm(thread);
    unlock(LOCK_THREADS);
  } else {
    thread->needs_update = true;
    wakeup_send_and_wait();
  }
}

void triggers_release(struct thread *thread) {
  if (thread->perf_event >= 0) is_short_of_descriptors = false;
  perf_detach(thread);
  lock(LOCK_THREADS);
  timer_stop(thread);
  unlock(LOCK_THREADS);
}

static void tell_rate(uint64_t reached, const char *cause) {
  if (has_told_rate || reached <= period) return;
  has_told_rate = true;
  report_note_format("rate", "Sampling reached %" PRIu64 " Hz and not %" PRIu64 " Hz: %s",
                     SECOND / reached, SECOND / period, cause);
}

static void refuse_perf(const char *cause) {
  is_perf_refused = true;
  handler_state.wants_perf = false;
  tell_rate(timer_tick(), cause);
  if (allowed == TRIGGER_PERF && !has_told_rate)
    report_note("trigger", "There were no perf events to be had, so the timer took the samples.");
}

void triggers_set_period(struct round *round) {
  lock(LOCK_THREADS);
  period = round->period;
  unlock(LOCK_THREADS);
  handler_state.wants_perf = wants_perf();
  signal_stack_mask_all_actions();
  if (allowed == TRIGGER_TIMER && !handler_state.has_emulated_timer)
    tell_rate(timer_tick(), "the timer goes no faster than the kernel's tick. With the trigger "
                            "auto, perf events would reach it.");
}

static uint64_t mean_perf_period(const struct thread *thread) {
  uint64_t mean = maximum(period, least_perf_period);
  return thread->timer.has_rival ? maximum(mean, SHORTEST_BESIDE_RIVAL) : mean;
}

/* Work that repeats at a period's length must not fall in step with the samples. */
static uint64_t next_perf_period(struct round *round, struct thread *thread) {
  uint64_t mean = mean_perf_period(thread);
  thread->jitter_at = thread->used + JITTER_PERIODS * mean;
  return mean - mean / 4 + round_random(round, mean / 2);
}

static void attach_perf(struct round *round, struct thread *thread) {
  if (signal_queues(thread->signal)) { /* they would pile up in a thread that blocks them */
    if (!signal_stack_is_doubted())
      tell_rate(timer_tick(),
                "perf events, which would reach it, need SIGURG or SIGSTKFLT, and the "
                "program handles both.");
    return;
  }
  if (!proc_is_private()) {
    refuse_perf("perf events, which would reach it, need close_range, which this system refuses.");
    return;
  }
  if (sandbox_refuses(SYS_perf_event_open)) {
    refuse_perf("a seccomp filter could kill the process for perf events, which would reach it. "
                "Allow perf_event_open (in systemd: SystemCallFilter=perf_event_open).");
    return;
  }
  if (!least_perf_period) least_perf_period = perf_least_period();
  uint64_t mean = mean_perf_period(thread), least = maximum(mean / 8, SHORTEST_FIRST);
  thread->jitter_at = 0;
  if (perf_attach(thread, least + round_random(round, mean - 2 * least + 1), mean)) {
    accounts_add_trigger(TRIGGER_PERF);
    tell_rate(least_perf_period, "a higher kernel.perf_event_max_sample_rate would raise it.");
  } else if (errno == EMFILE) {
    is_short_of_descriptors = true;
    if (thread->is_busy)
      tell_rate(timer_tick(), "some threads got no perf event. A higher limit of open files "
                              "(ulimit -n) would raise their rate.");
  } else if (errno != ESRCH) {
    refuse_perf("the kernel refuses perf events, and its timer goes no faster than its tick. To "
                "raise it, set kernel.perf_event_paranoid to 2, and in a container allow "
                "perf_event_open.");
  }
}

static void update_perf(struct round *round, struct thread *thread) {
  uint64_t present = thread->perf_period;
  bool is_needed = wants_perf() || (may_use_perf() && thread->timer.has_rival);
  bool is_wanted = is_needed && (thread->signal == SIGURG || !thread->blocks_signal);
  if (!is_wanted || thread->perf_signal != thread->signal) perf_detach(thread);
  if (thread->perf_period) {
    bool is_new = !thread->jitter_at;
    if (!thread->perf_first && (thread->used >= thread->jitter_at || present < period / 4))
      perf_set_period(thread, next_perf_period(round, thread), is_new);
  } else if (is_wanted && thread->timer.id >= 0 && (thread->is_busy || !is_short_of_descriptors)) {
    attach_perf(round, thread);
  }
}

/* A thread's mask is dear to read, so that is done only when its triggers have gone silent. */
static void check_mask(struct thread *thread) {
  uint64_t heard = thread->ledger.signaled, gap = maximum(mean_perf_period(thread), timer_tick());
  bool is_armed = thread->timer.id >= 0;
  if (heard <= thread->checked)
    heard = thread->checked;
  else if (is_armed)
    thread->blocks_signal = false;
  if (thread->cpu <= heard + (is_armed ? SILENT_PERIODS * gap : 0)) return;
  bool did_block = thread->blocks_signal;
  thread->blocks_signal = proc_blocks_signal(thread, signal_for(thread));
  thread->checked = thread->cpu;
  if (!thread->blocks_signal && !did_block) return;
  handler_state.blocked += thread->cpu - heard;
  thread->ledger.accounted += thread->cpu - heard;
  thread->ledger.signaled = thread->cpu;
}

static void compare_ticks(struct thread *thread) {
  uint64_t origin = thread->ledger.origin;
  if (thread->timer.id < 0 || thread->perf_period || thread->cpu < origin + IDLE_AFTER) return;
  uint64_t ticks = clock_read(thread_clock_of(thread->tid, CLOCK_OF_TICKS));
  if (ticks >= thread->timer.origin && clock_read(thread_clock(thread->tid)))
    unseen_compare_ticks(thread->cpu - origin, ticks - thread->timer.origin, timer_tick());
}

/* A perf event keeps clear of the ticks, so beside the program's own timer it samples alone. */
static void update_timer(struct thread *thread) {
  if (thread->timer.has_rival && thread->perf_period) {
    uint64_t in_kernel = timer_pause(thread);
    thread->ledger.accounted += in_kernel;
    unseen_blame(UNSEEN_BESIDE_RIVAL, in_kernel);
    tell_rate(SHORTEST_BESIDE_RIVAL, "the program has a CPU timer of its own, as profilers do, and "
                                     "a higher rate would disturb it.");
    return;
  }
  timer_set_period(thread, thread->perf_period ? 0 : period);
  if (thread->timer.has_rival)
    report_note("rival",
                "The program has a CPU timer of its own, as profilers do. Beside our "
                "timer, some of its signals go to the wrong thread. Perf events avoid that.");
}

void triggers_update(struct round *round, struct thread *thread) {
  thread->needs_update = false;
  if (thread->timer.has_rival) thread->timer.has_rival = timer_has_rival();
  check_mask(thread);
  int signal = harmless_signal_for(thread);
  if (signal != thread->signal || (signal && thread->timer.id < 0)) {
    perf_detach(thread);
    lock(LOCK_THREADS);
    bool is_refused = !arm(thread) && errno != EINVAL && errno != ESRCH;
    unlock(LOCK_THREADS);
    if (is_refused)
      report_note("timer", "Some threads were not sampled: the kernel refused them a timer. A "
                           "sandbox or a low limit of pending signals (ulimit -i) does that.");
  }
  if (thread->has_tiny_stack)
    report_note("stack", "A thread was not sampled while its signal stack had no room for a "
                         "signal.");
  compare_ticks(thread);
  update_perf(round, thread);
  update_timer(thread);
}
