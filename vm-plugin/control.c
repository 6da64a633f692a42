/* The primitives that drive the recorder, and its part in the life of the process: load, fork and
 * exit. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/host.h"
#include "vm-plugin/locks.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/own_thread.h"
#include "vm-plugin/sampler/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define LAST_REPORTS_WAIT SECOND

static pid_t forking_thread;
static bool had_threads; /* at the fork */
static int cancel_state; /* of the thread that holds LOCK_CONTROL */

static bool samples_alike(const struct options *a, const struct options *b) {
  return a->rate == b->rate && a->mode == b->mode && a->triggers == b->triggers &&
         a->budget == b->budget && a->exact_lines == b->exact_lines;
}

static uint64_t window_of(const struct options *options) {
  return (uint64_t)(options->last * (double)SECOND);
}

static vmscope_status start(const struct options *options) {
  const struct options *running = sampler_options();
  bool goes_on = running && samples_alike(running, options);
  if (goes_on)
    sampler_catch_up();
  else
    sampler_stop(false);
  output_resume();
  vmscope_status status = output_open_local(window_of(options), options->fresh);
  return status || goes_on ? status : sampler_start(options);
}

static vmscope_status check_process(void) {
  if (output_is_ours()) return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "this process was not made by fork(), so it cannot be sampled");
}

vmscope_status vmscope_start(const char *text) {
  struct options options;
  vmscope_status status = check_process();
  if (!status) status = options_parse(&options, text);
  if (status) return status;
  recording_enter();
  status = start(&options);
  recording_leave();
  return status;
}

vmscope_status vmscope_stop(void) {
  vmscope_status status = check_process();
  if (status) return status;
  recording_enter();
  const struct arena *arena = shared_arena();
  if (arena && !arena->paused && sampler_options())
    report_note_to_collector("stopped", "The program stopped sampling itself, by stop or spy; what "
                                        "it did while sampling was off is not here.");
  sampler_stop(false);
  recording_leave();
  return VMSCOPE_OK;
}

vmscope_status vmscope_clear(void) {
  vmscope_status status = check_process();
  if (status) return status;
  recording_enter();
  sampler_catch_up();
  status = output_clear();
  recording_leave();
  return status;
}

vmscope_status recording_viewer(int64_t is_working) {
  if (is_working != 0 && is_working != 1)
    return error_set(VMSCOPE_INVALID, "viewer: the argument must be 1 or 0");
  accounts_excuse(is_working);
  return VMSCOPE_OK;
}

void recording_enter(void) {
  int state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  accounts_excuse(true);
  lock(LOCK_CONTROL);
  cancel_state = state;
}

void recording_leave(void) {
  int state = cancel_state;
  unlock(LOCK_CONTROL);
  accounts_excuse(false);
  pthread_setcancelstate(state, NULL);
}

const void *vmscope_host(const char *name) {
  FOR_HOSTS(host) if (name && strcmp((*host)->name, name) == 0) return (*host)->entry;
  return NULL;
}

static void before_fork(void) {
  for (enum lock which = 0; which < LOCK_COUNT; which++) lock(which);
  forking_thread = gettid();
  had_threads = program_has_threads();
}

static void after_fork(void) {
  for (enum lock which = LOCK_COUNT; which-- > 0;) unlock(which);
}

static void in_child(void) {
  int saved_errno = errno;
  if (had_threads) libraries_distrust_lock();
  output_after_fork();
  after_fork();
  sampler_after_fork(forking_thread);
  errno = saved_errno;
}

static void join_run(const struct arena *arena, char **arguments) {
  output_open_shared();
  struct options options;
  vmscope_status status = options_parse(&options, "");
  /* With a window, the program can save the recent past itself when something goes wrong. */
  if (!status && options.last > 0) status = output_open_local(window_of(&options), false);
  if (!status && !arena->paused) status = sampler_start(&options);
  if (status) report_note("start", vmscope_error());
  FOR_HOSTS(host) if ((*host)->preload)(*host)->preload(arguments);
}

__attribute__((constructor)) static void on_load(int count, char **arguments) {
  (void)count;
  int saved_errno = errno;
  /* An allocator that guards itself against fork must register first, so that it is usable again
   * by the time our handler runs in the child. */
  void *volatile wakes_allocator = malloc(1);
  free(wakes_allocator);
  pthread_atfork(before_fork, after_fork, in_child);
  shared_attach();
  const struct arena *arena = shared_arena();
  if (arena) join_run(arena, arguments);
  errno = saved_errno;
}

__attribute__((destructor)) static void on_exit_process(void) {
  if (!output_is_ours() || !try_lock(LOCK_CONTROL)) return;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  sampler_stop(true);
  uint64_t deadline = clock_now() + LAST_REPORTS_WAIT;
  while (shared_arena() && !output_flush() && clock_now() < deadline) usleep(1000);
  pthread_setcancelstate(cancel_state, NULL);
  unlock(LOCK_CONTROL);
}
