/* Decides whether one thread is due a sample, and what that sample stands for.
 *
 * In CPU mode a thread is signalled only while it is runnable, so sleepers are left alone. Rounds
 * fall at random instants, which makes the samples fair, and each thread's CPU clock keeps them
 * honest: its `credit` is the CPU time that it has used less the weight of its samples. A thread
 * that is ahead is passed over, and one that falls behind, because the sampler came late, gets a
 * heavier sample. */
#include "vm-plugin/output/fixed_writer.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/perf.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/round.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/waiting.h"

#include <errno.h>

enum {
  CREDIT_PERIODS = 8,  /* how far a thread's samples may run ahead of its clock, or behind */
  JITTER_PERIODS = 10, /* how long a perf event keeps one period */
  CROWDED_AFTER = 50   /* samples in a row that found a thread waiting for a CPU */
};

#define SETTLES_AFTER (2 * MILLISECOND) /* of a thread's CPU time; most forks exec before that */

static void announce(struct round *round, struct thread *thread) {
  _Alignas(struct record) char bytes[sizeof(struct record_thread) + 8 + THREAD_NAME_SIZE];
  struct record_thread record = {
      {.kind = RECORD_THREAD, .time = round->now}, (uint32_t)thread->tid, thread->announced != 0};
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  fixed_write(&writer, &record, sizeof record);
  fixed_write_text(&writer, text_of(thread->name));
  if (!sinks_announce(fixed_writer_finish(&writer))) return;
  thread->announced = round->now;
  thread->epoch = output_epoch;
  thread->has_waiting_stack = false; /* walking it again announces its functions again */
}

/* A thread names itself and sets its signal mask soon after it starts, so it is checked often at
 * first. */
void look_up_name(struct round *round, struct thread *thread) {
  bool is_renamed = false;
  if (round->now >= thread->check_at) {
    char before[THREAD_NAME_SIZE];
    memcpy(before, thread->name, sizeof before);
    bool was_blocking = thread->blocks_signal;
    proc_read_name_and_mask(thread, round->signal);
    is_renamed = strcmp(before, thread->name) != 0;
    if (thread->blocks_signal != was_blocking) thread->check_interval = 0;
    thread->check_at = round->now + thread->check_interval;
    if (thread->check_interval < SECOND / 2)
      thread->check_interval = 2 * thread->check_interval + 100 * MICROSECOND;
  }
  if (is_renamed || thread->epoch != output_epoch ||
      round->now - thread->announced > ANNOUNCEMENT_LIFE)
    announce(round, thread);
}

static bool get_ready(struct round *round, struct thread *thread) {
  output_resume();
  look_up_name(round, thread);
  return thread_equip(thread);
}

/* A thread that blocks our signal may be about to wait for signals, and must not get ours. */
static void request_sample(struct round *round, struct thread *thread, uint64_t weight) {
  if (!get_ready(round, thread) || thread->blocks_signal) return;
  if (round->signal != SIGURG && round->now < round->quiet_until) return;
  thread->has_waiting_stack = false;
  thread->late = 0;
  thread->request = weight;
  if (signal_send(round->pid, thread->tid, round->signal))
    accounts_add_trigger(TRIGGER_THREAD);
  else
    thread->request = 0;
}

/* At most one signal is out for each thread. But one is lost if the program ignores it for a
 * moment, so a SIGURG, which cannot queue, is sent again in the end. */
static bool is_still_asked(struct round *round, struct thread *thread, uint64_t passed) {
  if (!thread->request) return false;
  uint64_t late = atomic_fetch_add(&thread->late, passed) + passed;
  if (round->signal != SIGURG || (late - passed) / IDLE_AFTER == late / IDLE_AFTER) return true;
  proc_read_name_and_mask(thread, round->signal);
  if (!thread->blocks_signal && proc_state(thread) == 'R')
    signal_send(round->pid, thread->tid, round->signal);
  return true;
}

/* Slow samples must leave the program most of its time. The next one stands for the rest too. */
static bool is_resting(const struct round *round, const struct thread *thread) {
  return thread->was_slow && round->now < thread->rest_until;
}

static bool is_on_a_cpu(const struct thread *thread) {
  return clock_read(thread_clock(thread->tid)) > thread->cpu;
}

/* Work that repeats at a period's length must not fall in step with the samples. A new period
 * begins the count again, so it comes only after the thread has had some samples of the old. */
static uint64_t next_perf_period(struct round *round, struct thread *thread) {
  thread->jitter_at = thread->used + JITTER_PERIODS * round->period;
  return round->period - round->period / 4 + round_random(round, round->period / 2);
}

static void follow_perf(struct round *round, struct thread *thread) {
  uint64_t period = thread->perf_period;
  bool is_off_budget = period < round->period / 2 || period > round->period * 3 / 2;
  if (thread->used >= thread->jitter_at || is_off_budget)
    perf_set_period(thread, next_perf_period(round, thread));
  look_up_name(round, thread);
  if (thread->blocks_signal) perf_detach(thread);
}

/* A perf event costs the thread more than our signal does, as long as the sampler has a CPU to
 * itself. It is the better one where the two must take turns. */
static void hand_over_to_perf(struct round *round, struct thread *thread) {
  bool is_forced = round->options->triggers == TRIGGER_PERF;
  /* Any other signal would queue in a thread that blocks it. */
  if (!round->may_use_perf || round->signal != SIGURG || thread->used < SETTLES_AFTER ||
      (!is_forced && thread->off_cpu_streak < CROWDED_AFTER) || thread->request ||
      !get_ready(round, thread) || thread->blocks_signal)
    return;
  if (perf_attach(thread, next_perf_period(round, thread), round->signal)) {
    accounts_add_trigger(TRIGGER_PERF);
    return;
  }
  if (errno == ESRCH) return;
  round->may_use_perf = false;
  if (is_forced)
    report_note("trigger", "The kernel refused perf events (see kernel.perf_event_paranoid), so "
                           "the sampler thread took the samples.");
}

static void look_in_cpu_mode(struct round *round, struct thread *thread, uint64_t used) {
  if (!used) return;
  if (thread->perf_period) {
    follow_perf(round, thread);
    return;
  }
  /* An event counts from now on, so the time up to here still gets its sample below. */
  hand_over_to_perf(round, thread);
  if (is_still_asked(round, thread, used)) return;

  /* What it did while we were not looking is left unseen, and not laid on what it does next. */
  int64_t period = (int64_t)round->period, bound = CREDIT_PERIODS * period;
  uint64_t watched = round->watched + round->period;
  int64_t refund = thread->refund ? (int64_t)atomic_exchange(&thread->refund, 0) : 0;
  if (thread->credit + refund < bound - period) thread->credit += refund;
  thread->credit += (int64_t)(used < watched ? used : watched);
  if (is_resting(round, thread)) return;

  /* A thread that is waiting for a CPU stands where it was stopped, which is a fair place unless it
   * has just woken. But it may have run only briefly, so it gets only the samples it has earned. */
  bool is_running = is_on_a_cpu(thread);
  bool is_due = is_running ? thread->credit > -bound
                           : thread->credit > (int64_t)round_random(round, round->period) &&
                                 proc_state(thread) == 'R';
  if (!is_due) return;
  thread->is_off_cpu = !is_running;
  thread->off_cpu_streak = is_running ? 0 : thread->off_cpu_streak + 1;
  int64_t spare = thread->credit - period;
  int64_t extra = spare < (int64_t)round->missed ? spare : (int64_t)round->missed;
  if (extra < spare - bound) extra = spare - bound;
  int64_t weight = period + (extra > 0 ? extra : 0);
  thread->credit -= weight;
  request_sample(round, thread, (uint64_t)weight);
}

static void look_in_wall_mode(struct round *round, struct thread *thread, uint64_t used) {
  round->needed = round->now;
  thread->is_off_cpu = false;
  if (used) thread->has_waiting_stack = false;
  if (!thread->blocks_signal) accounts_add_seen(used);
  uint64_t weight = round->now - thread->covered;
  if (!weight || !get_ready(round, thread)) return;
  char state = thread->has_waiting_stack ? 'S' : is_on_a_cpu(thread) ? 'R' : proc_state(thread);
  if (state == 'R') {
    if (is_resting(round, thread)) return;
    if (!is_still_asked(round, thread, weight)) request_sample(round, thread, weight);
  } else if (state != 'Z') {
    /* If it is in the handler, or just waking, its time goes to the next sample. */
    if (atomic_exchange(&thread->is_walk_taken, true)) return;
    /* A signal that is still out finds no request. */
    weight += atomic_exchange(&thread->request, 0);
    bool is_sampled = waiting_sample(thread, round->now, weight);
    thread->is_walk_taken = false;
    if (!is_sampled) return;
    accounts_add_trigger(TRIGGER_THREAD);
  }
  thread->covered = round->now;
}

bool look_at(struct round *round, struct thread *thread) {
  uint64_t cpu = clock_read(thread_clock(thread->tid));
  if (!cpu) return thread->cpu == 0 && proc_state(thread) != 0; /* it may not have run yet */
  if (cpu < thread->cpu) return false;                          /* another thread has its id now */
  if (handler_is_excused(thread->tid)) {
    thread->covered = round->now;
    return true;
  }
  uint64_t used = cpu - thread->cpu;
  uint64_t excused = thread->excused ? atomic_exchange(&thread->excused, 0) : 0;
  used = used > excused ? used - excused : 0;
  thread->cpu = cpu;
  thread->used += used;
  if (used) round->active = thread->active = round->now;
  if (thread->used >= SETTLES_AFTER) output_resume();
  if (round->options->mode == MODE_WALL)
    look_in_wall_mode(round, thread, used);
  else
    look_in_cpu_mode(round, thread, used);
  return true;
}
