#include "vm-plugin/sampler/trigger_thread.h"

#include "vm-plugin/output/output.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/triggers.h"

#include <stdatomic.h>

enum { CREDIT_PERIODS = 8 }; /* how far a thread's samples may run ahead of its clock, or behind */
#define NEAR (10 * MILLISECOND) /* the most time before it that a sample may stand for */

static void read_mask(struct round *round, struct thread *thread) {
  bool did_block = thread->blocks_signal;
  thread->blocks_signal = proc_blocks_signal(thread, signal_for(thread));
  if (thread->blocks_signal != did_block) thread->found = round->now;
  thread->mask_at = round_next_reading(round, thread);
}

/* A thread that blocks our signal may be about to wait for signals, and must not get ours. */
static void send_request(struct round *round, struct thread *thread, uint64_t weight) {
  output_open_deferred();
  if (round->now >= thread->mask_at) read_mask(round, thread);
  if (thread->blocks_signal) unseen_blame(UNSEEN_BLOCKED, weight);
  int signal = signal_for(thread);
  if (!thread_map_workspace(thread) || thread->blocks_signal || thread->has_tiny_stack || !signal ||
      (signal != SIGURG && round->now < round->quiet_until))
    return;
  thread->request.late = 0;
  thread->request.weight = weight;
  if (signal_send(round->pid, thread->tid, signal))
    accounts_add_trigger(TRIGGER_THREAD);
  else
    thread->request.weight = 0;
}

/* At most one signal is out for each thread. But one is lost if the program ignores it for a
 * moment, so one that cannot queue is sent again in the end. */
static bool is_still_asked(struct round *round, struct thread *thread, uint64_t passed) {
  if (!thread->request.weight) return false;
  uint64_t late = atomic_fetch_add(&thread->request.late, passed) + passed;
  int signal = signal_for(thread);
  if ((late - passed) / IDLE_AFTER == late / IDLE_AFTER) return true;
  read_mask(round, thread);
  if (thread->blocks_signal)
    unseen_blame(UNSEEN_BLOCKED, atomic_exchange(&thread->request.late, 0));
  else if (!signal_queues(signal) && proc_state(thread) == 'R')
    signal_send(round->pid, thread->tid, signal);
  return true;
}

/* Slow samples must leave the program most of its time. The next one stands for the rest too. */
static bool is_resting(const struct round *round, const struct thread *thread) {
  return thread->was_slow && round->now < thread->rest_until;
}

/* Among many idle threads each is polled only now and then, so those are left to their timers
 * until they are busy again. */
static bool is_left_to_timer(struct round *round, struct thread *thread) {
  if (thread_count > IDLE_POLLS && round->now - thread->active >= IDLE_AFTER / 2)
    thread->request.busy_at = thread->used + NEAR;
  bool had_timer = thread->timer.id >= 0;
  if (thread->used < thread->request.busy_at)
    triggers_update(round, thread);
  else if (had_timer)
    triggers_release(thread);
  return had_timer;
}

/* What it did while we were not looking is left unseen, and not laid on what it does next. */
static void add_credit(struct round *round, struct request *request, uint64_t used) {
  int64_t period = (int64_t)round->period;
  int64_t refund = request->refund ? (int64_t)atomic_exchange(&request->refund, 0) : 0;
  if (request->credit + refund < (CREDIT_PERIODS - 1) * period) request->credit += refund;
  uint64_t watched = (round->watched < NEAR ? round->watched : NEAR) + 2 * round->period;
  if (used > watched) unseen_blame(UNSEEN_SAMPLER_LATE, used - watched);
  request->credit += (int64_t)(used < watched ? used : watched);
}

void request_in_cpu_mode(struct round *round, struct thread *thread, uint64_t used) {
  if (is_left_to_timer(round, thread) || !used || is_still_asked(round, thread, used)) return;
  struct request *request = &thread->request;
  add_credit(round, request, used);
  if (is_resting(round, thread)) return;

  /* A thread that is waiting for a CPU stands where it was stopped, which is a fair place unless it
   * has just woken. But it may have run only briefly, so it gets only the samples it has earned. */
  int64_t period = (int64_t)round->period, bound = CREDIT_PERIODS * period;
  bool is_running = poll_finds_on_a_cpu(thread);
  bool is_due = is_running ? request->credit > -bound
                           : request->credit > (int64_t)round_random(round, round->period) &&
                                 proc_state(thread) == 'R';
  if (!is_due) return;
  request->is_off_cpu = !is_running;
  request->is_overdue = round->is_overdue;
  int64_t spare = request->credit - period;
  int64_t extra = spare < (int64_t)round->missed ? spare : (int64_t)round->missed;
  if (extra < spare - bound) extra = spare - bound;
  int64_t weight = period + (extra > 0 ? extra : 0);
  request->credit -= weight;
  send_request(round, thread, (uint64_t)weight);
}

bool request_in_wall_mode(struct round *round, struct thread *thread, uint64_t weight) {
  if (is_resting(round, thread)) return false;
  thread->request.is_off_cpu = false;
  if (!is_still_asked(round, thread, weight)) send_request(round, thread, weight);
  return true;
}
