#include "vm-plugin/sampler/waiting.h"

#include "protocol/base/clock.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/sampler/proc.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

static int copy_pipe[2];
static bool has_pipe, has_told;

void waiting_open(void) {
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

bool waiting_sample(const struct round *round, struct thread *thread, uint64_t weight) {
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
