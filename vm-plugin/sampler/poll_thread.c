/* Reads one thread's CPU clock, and acts on how far it has moved.
 *
 * In wall mode each round stands for the time since the last. If the thread waits, the sampler
 * thread walks its stack from outside. If it is runnable, the time goes to its ledger, and its own
 * triggers take the samples that stand for it. */
#include "protocol/base/clock.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/proc.h"
#include "vm-plugin/sampler/round.h"
#include "vm-plugin/sampler/trigger_perf.h"
#include "vm-plugin/sampler/trigger_thread.h"
#include "vm-plugin/sampler/triggers.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

/* ---- A thread that waits ---- */

/* Samples, for wall mode, a thread that waits in the kernel. It is not woken: the sampler thread
 * walks its stack from outside, once for each wait. */

static int copy_pipe[2];
static bool has_pipe, has_told;

void poll_open_wall_mode(void) {
  has_pipe = proc_is_private() && pipe2(copy_pipe, O_CLOEXEC | O_NONBLOCK) == 0;
}

/* Called under the loader's lock, so that a thread that wakes cannot unload what we are reading. */
static int walk_with_loader_held(struct dl_phdr_info *object, size_t size, void *context) {
  (void)object, (void)size;
  struct walk *walk = context;
  walk_stack(walk, walk->sample.header.time);
  return 1;
}

static bool find_registers(const struct thread *thread, struct registers *registers) {
  const mcontext_t *resumed = thread->resumed;
  struct memory memory;
  mcontext_t context;
  memory_begin(&memory, copy_pipe);
  if (!resumed || !memory_read(&memory, (uintptr_t)resumed, &context, sizeof context))
    return proc_waiting_registers(thread, registers);
  machine_registers(&context, registers);
  return true;
}

static void give_up_on_stack(struct walk *walk) {
  walk->frames[0] = (struct frame){.kind = FRAME_CUT, .detail = CUT_UNREADABLE};
  walk->sample = (struct record_sample){
      {sizeof walk->sample + sizeof(struct frame), RECORD_SAMPLE, 0}, .frame_count = 1};
  if (!has_told)
    report_note("waiting", "Some waiting threads have no stacks: the kernel does not show them to "
                           "a process that is sandboxed or has changed its user.");
  has_told = true;
}

static bool has_run(const struct thread *thread) {
  return clock_read(thread_clock(thread->tid)) != thread->cpu;
}

static bool find_stack(struct thread *thread, struct walk *walk, uint64_t now) {
  if (has_pipe && find_registers(thread, &walk->registers)) {
    if (!try_lock(LOCK_UPKEEP)) return false;
    walk->sample.header.time = now;
    memory_begin(&walk->memory, copy_pipe);
    if (!libraries_each(walk_with_loader_held, walk)) walk_stack(walk, now);
    unlock(LOCK_UPKEEP);
  } else if (proc_state(thread) == 'R' || has_run(thread)) {
    return false;
  } else {
    give_up_on_stack(walk);
  }
  return !has_run(thread);
}

static void announce(const struct round *round, struct thread *thread) {
  char name[THREAD_NAME_SIZE];
  memcpy(name, thread->name, sizeof name);
  if (!thread->has_waiting_stack || round->now >= thread->name_at) {
    proc_read_name(thread, name);
    thread->name_at = round_next_reading(round, thread);
  }
  thread_announce(thread, name, round->now);
}

/* Returns false, having done nothing, if the thread turns out to be running. */
static bool waiting_sample(const struct round *round, struct thread *thread, uint64_t weight) {
  struct walk *walk = &thread->workspace->walk;
  uint64_t now = round->now;
  announce(round, thread);
  if (!thread->has_waiting_stack) {
    if (!find_stack(thread, walk, now)) return false;
    walk->sample.tid = (uint32_t)thread->tid;
    if (thread_tag_sample) thread_tag_sample(walk);
    thread_announce(thread, thread->name, now); /* the walk may have found the guest's name */
  }
  thread->has_waiting_stack = true;
  walk->sample.header.time = now;
  walk->sample.weight = weight;
  walk->sample.category = CATEGORY_SYSTEM;
  sinks_write_sample(&walk->sample);
  return true;
}

/* ---- Polling ---- */

enum { LONG_GAP_PERIODS = 4 };

#define STREAM_DELAY (2 * MILLISECOND) /* of a thread's CPU time; most forks exec before that */

bool poll_finds_on_a_cpu(const struct thread *thread) {
  return clock_read(thread_clock(thread->tid)) > thread->cpu;
}

static bool cover_running(struct round *round, struct thread *thread, uint64_t time) {
  if (round->options->triggers == TRIGGER_THREAD) return request_in_wall_mode(round, thread, time);
  thread->ledger.runnable += time;
  return true;
}

/* If it is in the handler, or just waking, its time goes to the next sample. */
static bool cover_waiting(struct round *round, struct thread *thread, uint64_t time) {
  if (atomic_exchange(&thread->is_walk_taken, true)) return false;
  /* A signal that is still out finds no request. */
  time += atomic_exchange(&thread->request.weight, 0) + thread->waited;
  bool is_sampled = waiting_sample(round, thread, time);
  thread->is_walk_taken = false;
  if (is_sampled) thread->waited = 0;
  return is_sampled;
}

/* An idle thread that waits its turn has spent the gap in its wait, but for what its clock shows.
 * That goes to the wait that it comes back to, and not to the work that it is found at. */
static void split_long_gap(struct round *round, struct thread *thread, uint64_t used) {
  uint64_t gap = round->now - thread->covered;
  if (!thread->was_waiting || gap < LONG_GAP_PERIODS * round->period + used) return;
  thread->ledger.runnable += used;
  thread->waited = gap - used - round->period;
  thread->covered = round->now - round->period;
}

static void poll_in_wall_mode(struct round *round, struct thread *thread, uint64_t used) {
  round->needed = round->now;
  if (used) thread->has_waiting_stack = false;
  if (!thread->blocks_signal) accounts_add_seen(used);
  output_open_deferred();
  if (round->now == thread->covered || !thread_map_workspace(thread)) return;
  if (used) split_long_gap(round, thread, used);
  uint64_t time = round->now - thread->covered;
  char state = thread->has_waiting_stack     ? 'S'
               : poll_finds_on_a_cpu(thread) ? 'R'
                                             : proc_state(thread);
  thread->was_waiting = state != 'R';
  if (state == 'Z' || (state == 'R' ? cover_running : cover_waiting)(round, thread, time))
    thread->covered = round->now;
  thread->ledger.polled = thread->cpu;
}

/* For the first poll of a thread. */
static void begin_polling(struct round *round, struct thread *thread) {
  thread->found = thread->active = round->now;
  thread->cpu = thread->ledger.origin;
  thread->covered = round->now - round->period / 2; /* on average it began so long ago */
}

bool poll_thread(struct round *round, struct thread *thread, bool is_round) {
  if (thread->is_reused && atomic_exchange(&thread->is_reused, false)) {
    perf_detach(thread);
    proc_forget(thread);
    thread->found = thread->used = thread->waited = 0;
    thread->has_waiting_stack = thread->was_waiting = false;
  }
  if (!thread->found) begin_polling(round, thread);
  uint64_t cpu = clock_read(thread_clock(thread->tid));
  if (!cpu) return thread->cpu == 0 && proc_state(thread) != 0; /* it may not have run yet */
  if (cpu < thread->cpu) return false;                          /* another thread has its id now */
  bool is_own_signal = round->options->triggers == TRIGGER_THREAD;
  if (handler_is_excluded(thread->tid) && is_round) {
    thread->covered = round->now;
    return true;
  }
  uint64_t used = cpu - thread->cpu;
  uint64_t excluded = thread->excluded ? atomic_exchange(&thread->excluded, 0) : 0;
  used = used > excluded ? used - excluded : 0;
  thread->cpu = cpu;
  thread->used += used;
  if (used) round->active = thread->active = round->now;
  if (thread->used >= STREAM_DELAY) output_open_deferred();
  if (!is_own_signal && thread->timer.id < 0 && !thread->blocks_signal)
    unseen_blame(thread->used == used ? UNSEEN_BEFORE_FOUND : UNSEEN_UNARMED, used);
  if (!is_own_signal && (!is_round || thread->timer.id < 0)) triggers_update(round, thread);
  if (is_round && round->options->mode == MODE_WALL)
    poll_in_wall_mode(round, thread, used);
  else if (is_round)
    request_in_cpu_mode(round, thread, used);
  return true;
}
