#include "vm-plugin/sampler/handler.h"

#include "protocol/base/clock.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/sampler/resume.h"
#include "vm-plugin/sampler/thread.h"

#include <errno.h>
#include <unistd.h>

#define SLOWEST_WALK (10 * MILLISECOND)

struct handler_state handler_state;

struct interruption {
  struct thread *thread;
  ucontext_t *context;
  bool is_from_perf;
  enum resumption resumption;
  struct system_call call;
};

bool handler_is_excused(pid_t tid) {
  for (size_t i = 0; handler_state.excused_count && i < EXCUSED_MAX; i++)
    if (handler_state.excused[i] == tid) return true;
  return false;
}

/* A signal that comes late was either held up by a long system call, to which the time belongs, or
 * blocked by the thread, and then we do not know where the time went. */
static uint64_t weight_of(const struct interruption *interruption, bool is_in_call) {
  struct thread *thread = interruption->thread;
  uint64_t weight = thread->request, late = weight ? thread->late : 0;
  uint64_t period = thread->perf_period;
  if (!weight && period && interruption->is_from_perf) {
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    uint64_t since = cpu - atomic_exchange(&thread->perf_cpu, cpu);
    weight = since < 3 * period + 4 * HANDLER_LONGEST ? since : period;
    late = since - weight;
  }
  bool was_held_up = is_in_call && !call_may_unblock(&interruption->call);
  return was_held_up || handler_state.is_wall_mode ? weight + late : weight;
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

static void take_sample(const struct interruption *interruption, bool is_in_call) {
  struct thread *thread = interruption->thread;
  uint64_t now = clock_now();
  /* A perf event's clock runs on in here. Slow samples must leave the program most of its time. */
  if (interruption->is_from_perf && !thread->request && now < thread->rest_until) return;
  uint64_t weight = weight_of(interruption, is_in_call);
  if (!weight || !handler_state.is_sampling || handler_is_excused(thread->tid)) return;
  /* It was not stopped here in the middle of its work: it has woken, and has not run since. */
  if (thread->request && thread->is_off_cpu && is_in_call && call_is_a_wait(&interruption->call)) {
    thread->refund += weight;
    return;
  }
  struct walk *walk = &thread->workspace->walk;
  machine_registers(&interruption->context->uc_mcontext, &walk->registers);
  walk_stack(walk, now, NULL);
  walk->sample.weight = weight;
  walk->sample.tid = (uint32_t)thread->tid;
  /* What a collector asks of the kernel is part of collecting, as VMs count it. */
  if (is_in_call && walk->sample.category != CATEGORY_GC) walk->sample.category = CATEGORY_SYSTEM;
  sinks_write_sample(&walk->sample);
  handler_state.samples++;
  handler_state.weight += weight;
  thread->rest_until = now + 3 * count_time(thread, clock_now() - now);
}

static void on_walk_stack(void *argument) {
  struct interruption *interruption = argument;
  ucontext_t *context = interruption->context;
  bool is_in_call = machine_find_system_call(&context->uc_mcontext, &interruption->call);
  if (!atomic_exchange(&interruption->thread->is_walk_taken, true)) {
    take_sample(interruption, is_in_call);
    interruption->thread->is_walk_taken = false;
  }
  if (is_in_call) interruption->resumption = resume_prepare(context, &interruption->call);

  /* The kernel takes the thread's signal stack from here when the handler returns. */
  struct workspace *workspace = interruption->thread->workspace;
  if (context->uc_stack.ss_size == 0)
    context->uc_stack =
        (stack_t){.ss_sp = workspace->signal_stack, .ss_size = sizeof workspace->signal_stack};
}

void handler_on_signal(int signal, siginfo_t *information, void *context) {
  int saved_errno = errno;
  struct thread *thread = thread_find(gettid());
  struct workspace *workspace = thread ? thread->workspace : NULL;
  if (workspace && information && context) {
    struct interruption interruption = {thread, context,
                                        .is_from_perf = information->si_code == POLL_IN};
    machine_call_on_stack(on_walk_stack, &interruption,
                          workspace->walk_stack + sizeof workspace->walk_stack);
    thread->resumed = interruption.resumption ? &interruption.context->uc_mcontext : NULL;
    thread->request = 0;
    if (interruption.resumption) {
      resume_finish(context, &interruption.call, interruption.resumption, signal);
      thread->resumed = NULL;
    }
  }
  errno = saved_errno;
}
