#include "vm-plugin/sampler/handler.h"

#include "protocol/base/clock.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/sampler/call_number.h"
#include "vm-plugin/sampler/restart.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/snippets.h"
#include "vm-plugin/sampler/trigger_timer.h"
#include "vm-plugin/sampler/wakeup.h"
#include "vm-plugin/sampler/weight.h"
#include "vm-plugin/stack/host.h"

#include <errno.h>
#include <unistd.h>

#define SLOWEST_WALK (10 * MILLISECOND)
#define BUSY_AFTER (3 * MILLISECOND)

struct handler_state handler_state;

struct handling {
  struct interruption interruption;
  enum restart restart;
};

bool handler_is_excluded(pid_t tid) {
  for (size_t i = 0; handler_state.excluded_count && i < EXCLUDED_MAX; i++)
    if (handler_state.excluded[i] == tid) return true;
  return false;
}

/* One slow sample has waited for a CPU. If the next is slow too, the walk is. */
static uint64_t count_time(struct thread *thread, uint64_t took) {
  uint64_t counted = handler_add_time(took), rest = took - counted;
  if (rest > SLOWEST_WALK) rest = SLOWEST_WALK;
  bool is_slow_again = rest && thread->was_slow;
  thread->was_slow = rest != 0;
  if (is_slow_again) handler_state.time += rest;
  return is_slow_again ? counted + rest : counted;
}

/* The C library keeps a thread's own record at the end of its stack, except for the first thread's.
 */
static uint64_t stack_end_of(const struct thread *thread) {
  extern void *first_stack_end __asm__("__libc_stack_end");
  return (uintptr_t)(thread->is_first ? first_stack_end : __builtin_thread_pointer());
}

static void write_sample(const struct interruption *interruption, uint64_t weight) {
  struct thread *thread = interruption->thread;
  struct walk *walk = &thread->workspace->walk;
  machine_registers(&interruption->context->uc_mcontext, &walk->registers);
  memory_begin_own(&walk->memory, &walk->known_stack, walk->registers.value[REGISTER_SP],
                   stack_end_of(thread));
  thread->has_waiting_stack = false;
  walk_stack(walk, interruption->now);
  snippets_add(walk);
  walk->sample.weight = weight;
  walk->sample.tid = (uint32_t)thread->tid;
  if (thread_tag_sample) thread_tag_sample(walk);
  thread_announce_caller(thread, interruption->now);
  if (interruption->is_in_call || interruption->is_from_kernel)
    walk->frames[0].flags |= FRAME_IN_KERNEL;
  /* What a collector asks of the kernel is part of collecting, as VMs count it. */
  if (interruption->is_in_call && walk->sample.category != CATEGORY_GC)
    walk->sample.category = CATEGORY_SYSTEM;
  sinks_write_sample(&walk->sample);
  handler_state.weight += weight;
}

static void take_sample(struct interruption *interruption) {
  struct thread *thread = interruption->thread;
  uint64_t weight = interruption->trigger ? weight_take(interruption) : 0;
  if (!weight || handler_is_excluded(thread->tid)) return;
  if (handler_state.wants_stream) {
    handler_state.unwritten += weight;
    return;
  }
  /* The triggers' clocks run on in here. Slow samples must leave the program most of its time. */
  if (interruption->trigger != TRIGGER_THREAD && !interruption->is_from_kernel &&
      interruption->now < thread->rest_until) {
    thread->ledger.accounted -= weight;
    thread->ledger.carried += weight;
    return;
  }
  write_sample(interruption, weight);
  uint64_t now = interruption->now;
  thread->rest_until = now + 3 * count_time(thread, clock_now() - now);
}

static void ask_for_perf(struct thread *thread) {
  if (handler_state.wants_perf && !thread->is_busy && !thread->perf_period &&
      thread->ledger.signaled - thread->ledger.origin >= BUSY_AFTER) {
    thread->is_busy = true;
    wakeup_send_for(thread);
  }
}

static void ask_for_upkeep(uint64_t now) {
  if (host_messages == handler_state.answered || now < handler_state.may_hurry_at) return;
  if (!atomic_exchange(&handler_state.wants_upkeep, true)) wakeup_send();
}

static void notice_rival(struct thread *thread) {
  if (thread->timer.has_rival || !timer_has_rival()) return;
  thread->timer.has_rival = thread->is_busy = true;
  wakeup_send_for(thread);
}

static void on_walk_stack(void *argument) {
  struct handling *handling = argument;
  struct interruption *interruption = &handling->interruption;
  struct thread *thread = interruption->thread;
  ucontext_t *context = interruption->context;
  if (handler_state.wants_stream) wakeup_wait_for_stream();
  interruption->now = clock_now();
  interruption->is_in_call = call_find(&context->uc_mcontext, &interruption->call);
  if (handler_state.is_sampling && !atomic_exchange(&thread->is_walk_taken, true)) {
    handler_state.signals++;
    take_sample(interruption);
    thread->is_walk_taken = false;
    ask_for_perf(thread);
    ask_for_upkeep(interruption->now);
    if (interruption->trigger == TRIGGER_TIMER) notice_rival(thread);
  }
  if (interruption->is_in_call) handling->restart = restart_prepare(interruption);
  signal_stack_review(thread, context);
}

static enum trigger trigger_of(const siginfo_t *information) {
  if (information->si_code == POLL_IN) return TRIGGER_PERF;
  if (information->si_code != SI_TIMER) return 0;
  return timer_has_sent(information) ? TRIGGER_TIMER : TRIGGER_THREAD;
}

/* Not inlined, so that none of its stores can come before machine_allow_unaligned. */
__attribute__((noinline)) static void handle(int signal, siginfo_t *information, void *context) {
  handler_state.running++;
  int saved_errno = errno;
  struct thread *thread = thread_find(gettid());
  struct workspace *workspace = thread ? thread->workspace : NULL;
  /* A program that has taken a signal from us may still call the handler that it found there. */
  if (workspace && information && context && signal_mask() & signal_bit(signal)) {
    struct handling handling = {{thread, context, signal, .trigger = trigger_of(information)},
                                RESTART_NOTHING};
    machine_call_on_stack(on_walk_stack, &handling,
                          workspace->walk_stack + sizeof workspace->walk_stack);
    thread->resumed = handling.restart ? &handling.interruption.context->uc_mcontext : NULL;
    thread->request.weight = 0;
    if (handling.restart) {
      restart_finish(&handling.interruption, handling.restart);
      thread->resumed = NULL;
    }
  }
  errno = saved_errno;
  handler_state.running--;
}

void handler_on_signal(int signal, siginfo_t *information, void *context) {
  machine_allow_unaligned();
  handle(signal, information, context);
}
