#include "vm-plugin/publish/publish_thread.h"

#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/stack/host.h"

#include <unistd.h>

#define INTERVAL (50 * MILLISECOND)
enum { ROUNDS_BETWEEN_COUNTS = 20 };

static void run(void);

/* VTune's collector uses its descriptors from whichever thread calls it. */
static struct own_thread thread = {
    .name = "vmscope-publish", .run = run, .shares_descriptors = true};
static _Atomic bool is_running, is_last_round;

static void upkeep(bool is_last) {
  if (sampler_options()) return;
  if (is_last)
    lock(LOCK_UPKEEP);
  else if (!try_lock(LOCK_UPKEEP))
    return;
  FOR_HOSTS(host) if ((*host)->upkeep)(*host)->upkeep(is_last);
  output_flush();
  unlock(LOCK_UPKEEP);
}

static void run(void) {
  for (unsigned round = 1; own_thread_sleep(&thread, clock_now() + INTERVAL); round++) {
    upkeep(false);
    publish_catch_up();
    struct process_facts facts;
    if (round % ROUNDS_BETWEEN_COUNTS == 0 && process_facts_read(0, &facts))
      own_thread_leave_if_alone(&thread, facts.threads);
  }
  if (!is_last_round) return;
  upkeep(true);
  publish_catch_up();
}

vmscope_status publish_thread_start(void) {
  if (!publish_is_on() || is_running) return VMSCOPE_OK;
  vmscope_status status = own_thread_start(&thread);
  is_running = !status;
  return status;
}

void publish_thread_stop(bool is_exiting) {
  if (!is_running) return;
  is_running = false;
  is_last_round = is_exiting;
  own_thread_stop(&thread, is_exiting);
  if (!is_exiting) own_thread_await_gone(&thread);
}

void publish_thread_after_fork(void) {
  is_running = false;
  publish_thread_start();
}

bool publish_thread_is_running(void) { return is_running; }

bool publish_thread_sees_descriptors(void) {
  pid_t tid = gettid();
  return tid == thread.tid || !own_threads_include(tid);
}
