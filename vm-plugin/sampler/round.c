#include "vm-plugin/sampler/round.h"

#include "protocol/base/hash.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/triggers.h"

#include <stdatomic.h>
#include <unistd.h>

#define LIST_AT_LEAST_EVERY SECOND

uint64_t round_random(struct round *round, uint64_t limit) {
  return hash_random(&round->random, limit);
}

uint64_t round_next_reading(const struct round *round, const struct thread *thread) {
  uint64_t age = round->now - thread->found;
  return round->now + (age < SECOND ? age / 2 : SECOND / 2);
}

bool round_is_needed(const struct options *options) {
  return options->mode == MODE_WALL || options->triggers == TRIGGER_THREAD;
}

static void adopt(pid_t tid, void *context) {
  struct round *round = context;
  if (own_threads_include(tid) || thread_find(tid)) return;
  lock(LOCK_THREADS);
  struct thread *thread = thread_add(tid);
  unlock(LOCK_THREADS);
  if (!thread || thread->timer.id >= 0) return;
  thread->blocks_signal = proc_blocks_signal(thread, signal_for(thread));
  bool may_yet_register = triggers_expects_threads() && clock_read(thread_clock(tid)) < MILLISECOND;
  if (!may_yet_register) round->found = round->now;
}

/* Counting the threads is much cheaper than listing them. */
static bool has_count_changed(const struct round *round, size_t count) {
  return count - thread_count != round->unlisted;
}

/* As triggers_announce_creator does, for threads that do not register themselves. */
static void announce_main_thread(const struct round *round) {
  struct thread *thread = thread_find(round->pid);
  if (!thread || thread_count < 2 || atomic_exchange(&thread->is_walk_taken, true)) return;
  char name[THREAD_NAME_SIZE] = "";
  proc_read_name(thread, name);
  if (*name) thread_announce(thread, name, round->now);
  thread->is_walk_taken = false;
}

static void list_threads(struct round *round) {
  size_t count = proc_thread_count();
  if (!has_count_changed(round, count) && round->now < round->list_at) return;
  if (count > THREADS_MAX && !round->has_too_many)
    report_note("threads", "The process has more than 8,192 threads; the rest are not sampled.");
  round->has_too_many = count > THREADS_MAX;
  proc_each_thread(adopt, round);
  announce_main_thread(round);
  round->unlisted = count - thread_count;
  round->list_at = round->now + LIST_AT_LEAST_EVERY;
}

/* Returns whether the signal has changed. */
static bool follow_signal(struct round *round) {
  bool has_signal = signal_claim();
  if (signal_mask() == round->signals) return false;
  round->signals = signal_mask();
  for (size_t i = 0; i < thread_count; i++) {
    threads[i]->request.weight = 0;
    threads[i]->mask_at = 0;
    threads[i]->blocks_signal = false;
  }
  if (!has_signal)
    report_note("signal", "The program took every signal that vmscope can use, so some of its "
                          "time was not sampled.");
  return true;
}

static void forget(struct round *round, size_t index) {
  struct thread *thread = threads[index];
  proc_forget(thread);
  triggers_release(thread);
  lock(LOCK_THREADS);
  if (!thread->is_reused) thread_remove(index);
  unlock(LOCK_THREADS);
  round->ended_at = round->now;
  if (!triggers_expects_threads()) round->list_at = 0; /* as many may have begun as have ended */
}

static bool is_active(const struct round *round, const struct thread *thread) {
  return !thread->found || thread->is_reused || round->now - thread->active < IDLE_AFTER ||
         thread->ledger.signaled > thread->cpu;
}

static void poll_threads(struct round *round, bool is_round, size_t idle_polls) {
  size_t count = thread_count, first_idle = count ? round->next_idle % count : 0;
  round->next_idle = first_idle + idle_polls;
  round->needed = round->ended_at;
  for (size_t i = count; i-- > 0;) {
    struct thread *thread = threads[i];
    bool is_due = (i + count - first_idle) % count < idle_polls || is_active(round, thread) ||
                  (!is_round && round->now - thread->active < 3 * IDLE_AFTER / 2);
    /* One of ours may have been listed before it could say so. */
    if (is_due && (own_threads_include(thread->tid) || !poll_thread(round, thread, is_round)))
      forget(round, i);
    else if (thread->active > round->needed)
      round->needed = thread->active;
  }
  round->cleared_at = thread_count;
}

static void poll_new_threads(struct round *round, size_t known, bool is_round) {
  list_threads(round);
  for (size_t i = known; i < thread_count; i++) poll_thread(round, threads[i], is_round);
}

void round_run(struct round *round) {
  if (round->options->triggers == TRIGGER_THREAD) follow_signal(round);
  poll_threads(round, true, IDLE_POLLS);
  poll_new_threads(round, thread_count, true);
}

/* Where rounds read the clocks, nothing else may take that time from them. */
static void update_thread(struct round *round, struct thread *thread) {
  if (!round_is_needed(round->options))
    poll_thread(round, thread, false);
  else if (round->options->triggers != TRIGGER_THREAD || thread->timer.id >= 0)
    triggers_update(round, thread);
}

void round_do_housekeeping(struct round *round) {
  bool has_new_signal = follow_signal(round);
  triggers_set_period(round);
  if (round_is_needed(round->options)) {
    for (size_t i = 0; i < thread_count; i++)
      if (has_new_signal || is_active(round, threads[i]) ||
          round->now - threads[i]->found < 2 * IDLE_AFTER)
        update_thread(round, threads[i]);
    return;
  }
  bool is_thorough = has_new_signal || has_count_changed(round, proc_thread_count());
  poll_threads(round, false, is_thorough ? THREADS_MAX : 4 * IDLE_POLLS);
  poll_new_threads(round, thread_count, false);
}

void round_handle_wakeup(struct round *round) {
  bool has_new_signal = follow_signal(round);
  if (has_new_signal) triggers_set_period(round);
  for (size_t i = 0; i < thread_count; i++)
    if (has_new_signal || threads[i]->needs_update) update_thread(round, threads[i]);
  if (!round_is_needed(round->options) &&
      thread_count >= round->cleared_at + NEW_THREADS_PER_WAKEUP)
    poll_threads(round, false, 0);
}

void round_write_off(struct round *round) {
  round->now = clock_now();
  for (size_t i = 0; i < thread_count; i++) {
    threads[i]->covered = round->now;
    threads[i]->ledger.runnable = threads[i]->ledger.accounted;
  }
}

/* A thread has every signal blocked as it begins, and so cannot be armed at the first poll. */
void round_find_threads(struct round *round) {
  if (has_count_changed(round, proc_thread_count()))
    poll_threads(round, false, 0);
  else
    for (size_t i = 0; i < thread_count; i++)
      if (threads[i]->timer.id < 0 && round->now - threads[i]->found < IDLE_AFTER)
        poll_thread(round, threads[i], false);
  poll_new_threads(round, thread_count, false);
}

void round_open(struct round *round, const struct options *options, uint64_t period) {
  uint64_t now = clock_now();
  *round = (struct round){.now = now,
                          .period = period,
                          .needed = now,
                          .active = now,
                          .options = options,
                          .pid = getpid(),
                          .signals = signal_mask(),
                          .random = now};
  if (options->mode == MODE_WALL) poll_open_wall_mode();
  if (!proc_thread_count())
    report_note("threads", "/proc is not mounted, so a thread is sampled only if it started the "
                           "sampling, or began under `vmscope run`.");
  list_threads(round);
  round->found = triggers_expects_threads() ? 0 : now;
  for (size_t i = 0; i < thread_count; i++) {
    struct thread *thread = threads[i];
    bool is_armed = thread->timer.id >= 0;
    thread->cpu = is_armed ? thread->ledger.origin : clock_read(thread_clock(thread->tid));
    thread->found = thread->covered = thread->active = now;
    thread->used = thread->mask_at = thread->name_at = thread->waited = 0;
    thread->excluded = 0;
    thread->request = (struct request){0};
    thread->has_waiting_stack = thread->was_waiting = false;
    if ((is_armed && !thread->is_busy) || options->triggers == TRIGGER_THREAD) continue;
    thread->checked = thread->cpu;
    if (!is_armed) thread->blocks_signal = proc_blocks_signal(thread, signal_for(thread));
    triggers_update(round, thread);
  }
}

void round_close(void) {
  triggers_close();
  for (size_t i = 0; i < thread_count; i++) proc_forget(threads[i]);
  proc_close();
}
