#include "vm-plugin/sampler/round.h"

#include "protocol/base/hash.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/sampler/own_thread.h"
#include "vm-plugin/sampler/perf.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/waiting.h"

#include <signal.h>
#include <unistd.h>

enum { IDLE_LOOKS = 32 }; /* idle threads looked at in a round; the others wait their turn */
#define LIST_AT_LEAST_EVERY (250 * MILLISECOND)

uint64_t round_random(struct round *round, uint64_t limit) {
  return hash_word(hash_word(0, ++round->random), 0) % limit;
}

static void release(struct thread *thread) {
  proc_forget(thread);
  perf_detach(thread);
}

static void adopt(pid_t tid, void *context) {
  struct round *round = context;
  if (own_threads_include(tid) || thread_find(tid)) return;
  struct thread *thread = thread_add(tid);
  if (!thread) return;
  thread->active = round->now;
  thread->covered = round->now - round->period / 2; /* on average it began so long ago */
}

/* Counting the threads is much cheaper than listing them. */
static void list_threads(struct round *round) {
  size_t count = proc_thread_count();
  if (count == round->threads_listed && round->now < round->list_at) return;
  if (count > THREADS_MAX && round->threads_listed <= THREADS_MAX)
    report_note("threads", "The process has more than 8,192 threads; the rest are not sampled.");
  proc_each_thread(adopt, round);
  round->threads_listed = count;
  round->list_at = round->now + LIST_AT_LEAST_EVERY;
}

static void follow_signal(struct round *round) {
  int signal = signal_claim();
  if (signal == round->signal) return;
  round->signal = signal;
  for (size_t i = 0; i < thread_count; i++) {
    perf_detach(threads[i]);
    threads[i]->request = 0;
    threads[i]->check_at = 0;
  }
  if (!signal)
    report_note("signal", "The program took every signal that vmscope can use, so some of its "
                          "time was not sampled.");
}

/* Returns whether a thread has ended. */
static bool look_at_threads(struct round *round) {
  size_t count = thread_count, first_idle = count ? round->next_idle % count : 0;
  round->next_idle = first_idle + IDLE_LOOKS;
  round->needed = round->ended_at;
  for (size_t i = count; i-- > 0;) {
    struct thread *thread = threads[i];
    bool has_turn = (i + count - first_idle) % count < IDLE_LOOKS;
    bool is_due = has_turn || round->now - thread->active < IDLE_AFTER;
    /* One of ours may have been listed before it could say so. */
    if (is_due && (own_threads_include(thread->tid) || !look_at(round, thread))) {
      release(thread);
      thread_remove(i);
      round->ended_at = round->now;
    } else if (!thread->perf_period && thread->active > round->needed) {
      round->needed = thread->active;
    }
  }
  return thread_count < count;
}

void round_run(struct round *round) {
  follow_signal(round);
  if (!round->signal) return;
  list_threads(round);
  if (!look_at_threads(round)) return;
  /* As many may have begun as have ended, and a short life must not go unnoticed. */
  size_t known = thread_count;
  round->list_at = 0;
  list_threads(round);
  for (size_t i = known; i < thread_count; i++) look_at(round, threads[i]);
}

void round_open(struct round *round, const struct options *options) {
  uint64_t now = clock_now();
  *round = (struct round){.now = now,
                          .needed = now,
                          .active = now,
                          .options = options,
                          .pid = getpid(),
                          .signal = SIGURG,
                          .random = now};
  round->may_use_perf =
      options->triggers & TRIGGER_PERF && options->mode == MODE_CPU && proc_is_private();
  if (options->mode == MODE_WALL) waiting_open();
  if (!proc_thread_count())
    report_note("threads", "/proc is not mounted, so only the thread that started sampling is "
                           "sampled.");
  list_threads(round);
  for (size_t i = 0; i < thread_count; i++) {
    struct thread *thread = threads[i];
    thread->cpu = clock_read(thread_clock(thread->tid));
    thread->covered = thread->active = now;
    thread->used = thread->check_at = 0;
    thread->excused = 0;
    thread->request = 0;
    thread->refund = 0;
    thread->credit = 0;
    thread->off_cpu_streak = 0;
    thread->has_waiting_stack = false;
  }
}

void round_close(struct round *round) {
  round->now = clock_now();
  for (size_t i = 0; i < thread_count; i++) {
    struct thread *thread = threads[i];
    release(thread);
    thread->check_at = 0;
    if (thread->announced && thread->used && round->signal) look_up_name(round, thread);
  }
}
