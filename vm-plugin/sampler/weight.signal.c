#include "vm-plugin/sampler/weight.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/restart.h"
#include "vm-plugin/sampler/trigger_timer.h"
#include "vm-plugin/sampler/wakeup.h"

enum { PERIODS_OF_SLACK = 3, PERIODS_KEPT = 16 };
enum { EMULATED_SLACK = 8 };                 /* an emulated timer often signals some ticks late */
#define DELIVERY_LONGEST (200 * MICROSECOND) /* of CPU time, since the tick may end its turn */

void weight_begin(struct thread *thread, uint64_t cpu) {
  struct ledger *ledger = &thread->ledger;
  ledger->origin = ledger->signaled = ledger->polled = cpu;
  ledger->accounted = ledger->runnable = ledger->carried = 0;
}

/* A signal that comes late was either held up by a long system call, to which the time belongs, or
 * blocked by the thread, and then we do not know where the time went. */
static uint64_t take_request(const struct interruption *interruption) {
  struct request *request = &interruption->thread->request;
  const struct system_call *call = interruption->is_in_call ? &interruption->call : NULL;
  uint64_t weight = request->weight;
  if (!weight) return 0;
  /* It was not stopped here in the middle of its work: it has woken, and has not run since. */
  if (request->is_off_cpu && call && call_is_a_wait(call)) {
    request->refund += weight;
    return 0;
  }
  /* Some calls run the scheduler, and so are where a sampler thread that waits gets its turn. */
  if (request->is_off_cpu && request->is_overdue && call) handler_state.drawn += weight;
  bool was_held_up = call && !call_may_unblock(call);
  return was_held_up || handler_state.is_wall_mode ? weight + request->late : weight;
}

/* A tick that fell while the kernel delivered the perf event's signal found us, and not the
 * program. The thread is then still just as that signal found it. */
static bool follows_perf_signal(const struct interruption *interruption) {
  struct thread *thread = interruption->thread;
  struct registers registers;
  machine_registers(&interruption->context->uc_mcontext, &registers);
  uint64_t state = hash_bytes(0, &registers, sizeof registers);
  bool is_same = state == thread->last_state &&
                 thread->ledger.signaled - thread->perf_heard < DELIVERY_LONGEST;
  if (interruption->trigger == TRIGGER_PERF) thread->last_state = state;
  return is_same;
}

static uint64_t take_period(const struct interruption *interruption) {
  struct thread *thread = interruption->thread;
  follows_perf_signal(interruption);
  thread->perf_heard = thread->ledger.signaled;
  if (!thread->perf_first) return thread->perf_period;
  uint64_t weight = atomic_exchange(&thread->perf_first, 0);
  wakeup_send_for(thread);
  return weight;
}

static uint64_t take_ticks(struct interruption *interruption, bool *is_late) {
  struct ticks ticks = timer_take(interruption->thread);
  *is_late |= ticks.user > ticks.longest * (handler_state.has_emulated_timer ? EMULATED_SLACK : 1);
  interruption->is_from_kernel = ticks.kernel && (!ticks.user || interruption->is_in_call);
  interruption->is_from_user = ticks.user && !ticks.kernel;
  if (!interruption->thread->perf_period) return ticks.due;
  if (!interruption->is_from_kernel) return 0;
  if (!follows_perf_signal(interruption)) return ticks.due;
  handler_state.time += timer_tick(); /* such ticks are the only measure of that cost */
  return 0;
}

/* How far the thread's samples are behind its time; negative if they are ahead. */
static int64_t lag_of(const struct ledger *ledger) {
  uint64_t time = handler_state.is_wall_mode ? ledger->runnable : ledger->signaled - ledger->origin;
  return (int64_t)(time - ledger->accounted);
}

static int64_t beyond(int64_t value, uint64_t bound) {
  int64_t edge = (int64_t)bound;
  return value > edge ? value - edge : value < -edge ? value + edge : 0;
}

/* In wall mode the lag is mostly time spent waiting for a CPU, which was spent here. Samples are
 * not ahead for standing for CPU time that a delayed sampler thread has yet to count. */
static uint64_t correct(struct ledger *ledger, uint64_t weight, uint64_t period) {
  int64_t half = (int64_t)minimum(weight, period) / 2;
  int64_t more = beyond(lag_of(ledger) - (int64_t)weight, PERIODS_OF_SLACK * period);
  if (!handler_state.is_wall_mode && more > half) more = half;
  if (handler_state.is_wall_mode && more < 0)
    more = beyond(more, ledger->signaled - minimum(ledger->signaled, ledger->polled));
  return weight + (uint64_t)(more < -half ? -half : more);
}

uint64_t weight_take(struct interruption *interruption) {
  if (interruption->trigger == TRIGGER_THREAD) return take_request(interruption);
  struct thread *thread = interruption->thread;
  struct ledger *ledger = &thread->ledger;
  uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
  uint64_t since = cpu - minimum(cpu, atomic_exchange(&ledger->signaled, cpu));
  bool is_late = interruption_was_unblocked(interruption) ||
                 (interruption->is_in_call && call_sets_mask(&interruption->call));
  bool is_from_perf = interruption->trigger == TRIGGER_PERF;
  uint64_t weight = is_from_perf ? take_period(interruption) : take_ticks(interruption, &is_late);
  if (handler_is_excluded(thread->tid)) return 0;

  uint64_t period = thread->timer.period ? thread->timer.period : timer_tick();
  if (is_late) {
    /* A call that lets the signal in has spent none of that time. One that unblocks it has the same
     * callers as the work before it. */
    weight = interruption_was_unblocked(interruption) ? 0 : minimum(weight, period);
    uint64_t blocked = since - minimum(since, weight);
    handler_state.blocked += blocked;
    ledger->accounted += blocked;
  }
  if (!weight) return 0;
  weight += atomic_exchange(&ledger->carried, 0);
  if (!is_late && (!is_from_perf || handler_state.is_wall_mode))
    weight = correct(ledger, weight, period);
  ledger->accounted += weight;
  if (!handler_state.is_wall_mode || is_late)
    ledger->accounted += (uint64_t)beyond(lag_of(ledger), PERIODS_KEPT * period);
  return weight;
}
