#include "vm-plugin/sampler/accounts.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/sandbox.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/sampler/births.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/thread.h"
#include "vm-plugin/sampler/trigger_timer.h"
#include "vm-plugin/sampler/wakeup.h"

#include <unistd.h>

/* ---- Unseen time ---- */

enum { NOTABLE_PERCENT = 3, DEVIATIONS = 4, DISAGREEMENT_PERCENT = 10 };
#define NOTABLE_TIME (20 * MILLISECOND)

static uint64_t total_cpu, total_seen, explained;
static _Atomic uint64_t blamed[UNSEEN_CAUSES];
static _Atomic bool has_thread_disagreed;

struct note {
  const char *key, *text;
  bool is_shown;
};

static struct note causes[UNSEEN_UNARMED] = {
    {.key = "unseen blocked",
     .text = "Some CPU time is in no sample because a thread blocked the sampling signal."},
    {.key = "unseen found",
     .text = "Some CPU time is in no sample because threads used it before they were "
             "found. Under `vmscope run`, those that pthread_create starts are sampled "
             "from their start."},
    {.key = "unseen late",
     .text = "Some CPU time is in no sample because the sampler thread had to wait for a "
             "CPU. The trigger auto does not depend on it."},
    {.key = "unseen rival",
     .text = "Time in the kernel is in no sample while the program has a CPU timer of its own, as "
             "profilers do. Sampling it would send that timer's signals to the wrong thread."},
    {.key = "unseen fork",
     .text = "Some CPU time is in no sample because the sampler thread of a forked child could not "
             "begin: it had to wait for a CPU, or for a lock that the program held."}};

static struct note disagreement = {
    .key = "unseen ticks",
    .text = "The timer's samples disagree with the threads' CPU clocks, so shares may be "
            "off. The timer sees a thread only at the kernel's ticks: it misses or "
            "overcounts work that keeps in step with them, and misses a thread's very end."};

static struct note drawn = {
    .key = "drawn to calls",
    .text = "System calls have too many samples, and other shares may be off: the sampler thread "
            "had to wait for a CPU, and often got it when the program entered the kernel. The "
            "trigger auto does not depend on it."};

static void show_note(struct note *note, bool holds) {
  if (holds != note->is_shown) report_note(note->key, holds ? note->text : "");
  note->is_shown = holds;
}

/* The ticks that fall in a time vary as a Poisson count does, at most. */
static bool disagrees(uint64_t cpu, uint64_t ticks, uint64_t period, unsigned percent) {
  double gap = (double)ticks - (double)cpu, size = gap < 0 ? -gap : gap;
  double most = (double)(cpu > ticks ? cpu : ticks);
  return size * 100 > (double)cpu * percent &&
         gap * gap > DEVIATIONS * DEVIATIONS * most * (double)period;
}

void unseen_blame(enum unseen_cause cause, uint64_t cpu) { blamed[cause] += cpu; }

void unseen_compare_ticks(uint64_t cpu, uint64_t ticks, uint64_t period) {
  if (disagrees(cpu, ticks, period, DISAGREEMENT_PERCENT)) has_thread_disagreed = true;
}

/* The program has used so much more CPU time, and the samples stand for so much more. */
static void unseen_add(uint64_t cpu, uint64_t seen) {
  uint64_t before = explained;
  total_cpu += cpu;
  explained = total_seen += seen;
  blamed[UNSEEN_BLOCKED] += atomic_exchange(&handler_state.blocked, 0);
  blamed[UNSEEN_WITHOUT_STREAM] = handler_state.unwritten;
  for (enum unseen_cause cause = 0; cause < UNSEEN_CAUSES; cause++) explained += blamed[cause];
  births_account(cpu, explained - before);
}

static bool is_notable(uint64_t time) {
  return time > NOTABLE_TIME && time * 100 > total_cpu * NOTABLE_PERCENT;
}

/* `period` is that of the timers, or 0 if there are none. */
static void unseen_tell(uint64_t period) {
  for (enum unseen_cause cause = 0; cause < UNSEEN_UNARMED; cause++)
    show_note(&causes[cause], is_notable(blamed[cause]));
  show_note(&drawn, is_notable(handler_state.drawn));
  bool is_short = period && explained < total_cpu;
  show_note(&disagreement,
            has_thread_disagreed ||
                (is_short && disagrees(total_cpu, explained, period, NOTABLE_PERCENT)));
}

static void unseen_after_fork(void) {
  total_cpu = total_seen = explained = 0;
  handler_state.blocked = handler_state.unwritten = handler_state.drawn = 0;
  has_thread_disagreed = false;
  for (enum unseen_cause cause = 0; cause < UNSEEN_CAUSES; cause++) blamed[cause] = 0;
}

/* ---- The totals ---- */

enum { DELIVERIES_TIMED = 9 };

struct reading {
  uint64_t elapsed, cpu, seen, cost;
};

static bool is_open, has_budget;
static uint64_t rate, mode;
static _Atomic uint64_t triggers, seen_by_sampler;
static uint64_t delivery_cost;
static struct reading accounted, costed;

static _Atomic uint64_t excluded_total, excluded_since[EXCLUDED_MAX];
static _Thread_local unsigned exclusion_depth;

/* The handler cannot time the kernel's part of a sample, so the sampler signals itself to see. The
 * interrupt that comes first cannot be timed at all; it is taken to cost as much again. */
void accounts_measure_delivery(void) {
  int signal = __builtin_ffsll((long long)signal_mask());
  if (!signal || delivery_cost) return;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  uint64_t least = UINT64_MAX;
  for (int i = 0; i < DELIVERIES_TIMED; i++) {
    uint64_t start = clock_now();
    signal_send(getpid(), gettid(), signal);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    uint64_t took = clock_now() - start;
    if (took < least) least = took;
  }
  delivery_cost = 2 * least;
}

static uint64_t excluded_time(void) {
  uint64_t time = 0;
  for (size_t i = 0; handler_state.excluded_count && i < EXCLUDED_MAX; i++) {
    pid_t tid = handler_state.excluded[i];
    uint64_t since = excluded_since[i], cpu = tid && since ? clock_read(thread_clock(tid)) : 0;
    if (cpu > since) time += cpu - since;
  }
  return time + excluded_total;
}

/* In wall mode the sampler thread takes all of a thread's CPU time as seen. */
static uint64_t seen_time(void) {
  uint64_t polled = seen_by_sampler;
  return handler_state.is_wall_mode ? polled - minimum(polled, handler_state.unwritten)
                                    : polled + handler_state.weight;
}

static struct reading read_clocks(void) {
  pid_t sampler = sampler_thread.tid;
  uint64_t own = sampler ? clock_read(thread_clock(sampler)) : 0, others = own + excluded_time();
  uint64_t process = clock_read(CLOCK_PROCESS_CPUTIME_ID);
  return (struct reading){clock_now(), process > others ? process - others : 0, seen_time(),
                          own + handler_state.time + handler_state.signals * delivery_cost};
}

void accounts_open(const struct options *options) {
  is_open = true;
  rate = (uint64_t)options->rate;
  mode = options->mode;
  has_budget = options->budget != 0;
  triggers = 0;
  shared_take_collector_cost();
  accounted = costed = read_clocks();
  accounts_update();
}

/* Clocks that are read one after another can make a difference seem to step back. */
static uint64_t advance(uint64_t *mark, uint64_t reading) {
  uint64_t step = reading > *mark ? reading - *mark : 0;
  *mark += step;
  return step;
}

static void update_totals(void) {
  struct reading now = read_clocks();
  struct reading step = {advance(&accounted.elapsed, now.elapsed), advance(&accounted.cpu, now.cpu),
                         advance(&accounted.seen, now.seen), advance(&accounted.cost, now.cost)};
  FOR_SAMPLED_SINKS(sink) {
    struct live_totals *totals = sink->totals;
    totals->rate = rate;
    totals->mode = mode;
    totals->triggers |= triggers;
    totals->elapsed += step.elapsed;
    totals->cpu += step.cpu;
    totals->seen += step.seen;
    totals->cost += step.cost;
  }
  output_count_streamless(step.cpu);
  unseen_add(step.cpu, step.seen);
}

void accounts_update(void) {
  if (!is_open) return;
  update_totals();
  uint64_t period = maximum(SECOND / rate, timer_tick());
  unseen_tell(triggers & TRIGGER_TIMER && !has_budget ? period : 0);
}

/* Whoever has the lock has just done the same, or is the code that a signal has interrupted. No
 * handler of the program's may jump away while we have it. */
void accounts_settle(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  if (try_lock(LOCK_UPKEEP)) {
    if (is_open) update_totals();
    unlock(LOCK_UPKEEP);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void accounts_skip_start(void) {
  if (!try_lock(LOCK_UPKEEP)) return;
  advance(&accounted.cpu, read_clocks().cpu);
  unlock(LOCK_UPKEEP);
}

void accounts_close(void) {
  accounts_update();
  is_open = false;
}

double accounts_take_cost(void) {
  uint64_t elapsed = advance(&costed.elapsed, accounted.elapsed);
  uint64_t cpu = advance(&costed.cpu, accounted.cpu);
  uint64_t cost = advance(&costed.cost, accounted.cost) + shared_take_collector_cost();
  return elapsed ? (double)cost / (double)(cpu > elapsed ? cpu : elapsed) : 0;
}

void accounts_add_cost(uint64_t nanoseconds) { handler_add_time(nanoseconds); }
void accounts_add_cpu_cost(uint64_t nanoseconds) { handler_state.time += nanoseconds; }
void accounts_add_trigger(enum trigger trigger) { triggers |= trigger; }
void accounts_add_seen(uint64_t cpu) { seen_by_sampler += cpu; }

static void begin_exclusion(pid_t tid) {
  for (size_t i = 0; i < EXCLUDED_MAX; i++) {
    pid_t vacant = 0;
    if (!atomic_compare_exchange_strong(&handler_state.excluded[i], &vacant, tid)) continue;
    handler_state.excluded_count++;
    excluded_since[i] = clock_read(CLOCK_THREAD_CPUTIME_ID);
    return;
  }
}

static void end_exclusion(pid_t tid) {
  for (size_t i = 0; i < EXCLUDED_MAX; i++) {
    if (handler_state.excluded[i] != tid) continue;
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    uint64_t time = cpu - excluded_since[i];
    excluded_total += time;
    excluded_since[i] = 0;
    struct thread *thread = thread_find(tid);
    if (thread) {
      thread->excluded += time;
      thread->ledger.signaled = cpu;
      if (!handler_state.is_wall_mode) thread->ledger.accounted += time;
    }
    handler_state.excluded_count--;
    handler_state.excluded[i] = 0;
  }
}

void accounts_exclude(bool begins) {
  if (sandbox_keeps_us_out()) return;
  if (begins && exclusion_depth++ == 0) begin_exclusion(gettid());
  if (!begins && exclusion_depth > 0 && --exclusion_depth == 0) end_exclusion(gettid());
}

void accounts_after_fork(void) {
  unseen_after_fork();
  is_open = false;
  excluded_total = 0;
  handler_state.excluded_count = 0;
  for (size_t i = 0; i < EXCLUDED_MAX; i++) {
    handler_state.excluded[i] = 0;
    excluded_since[i] = 0;
  }
  if (exclusion_depth) begin_exclusion(gettid());
}
