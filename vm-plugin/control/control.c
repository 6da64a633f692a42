/* The primitives that drive the recorder, and its part in the life of the process: load, fork and
 * exit.
 *
 * Three parties may want samples: the program, `vmscope run`, and a client who has attached. None
 * starts, stops or clears another's recording, except that `run --paused` records whenever the
 * program does. There is one sampler, and `wanted` says whose options it has. */
#include "vm-plugin/control/control.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/control/connections.h"
#include "vm-plugin/control/listener.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/publish/keeper.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/stack/host.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAST_REPORTS_WAIT SECOND
#define LAST_LOCK_WAIT (200 * MILLISECOND)

struct wish {
  bool is_on;
  struct options options;
};

/* Under LOCK_CONTROL. */
static struct wish own, runs, clients;
static _Atomic uint64_t client_arena; /* its identity, or 0 */
static bool is_exiting;
static unsigned steps_aside; /* by threads that have yet to step back */
static _Atomic bool leaves_children_aside;

static pid_t forking_thread;
static bool had_threads; /* at the fork */

/* ---- The one sampler ---- */

static bool samples_alike(const struct options *a, const struct options *b) {
  return a->rate == b->rate && a->mode == b->mode && a->triggers == b->triggers &&
         a->budget == b->budget && a->exact_lines == b->exact_lines && a->attached == b->attached;
}

static uint64_t window_of(const struct options *options) {
  return (uint64_t)(options->last * (double)SECOND);
}

/* The program's options come before those of `run`, and those before a client's. But the program
 * cannot change what the weights in the file of `run` mean, or make its samples fewer. The result
 * is NULL if nobody wants samples, and lasts until the next call. */
static const struct options *wanted(void) {
  static struct options joint;
  if (runs.is_on && !shared_arena()) runs.is_on = false;
  if (!own.is_on) return runs.is_on ? &runs.options : clients.is_on ? &clients.options : NULL;
  if (!runs.is_on) return &own.options;
  joint = own.options;
  joint.mode = runs.options.mode;
  joint.budget = runs.options.budget;
  joint.attached = false;
  if (joint.rate < runs.options.rate) joint.rate = runs.options.rate;
  return &joint;
}

static bool is_overruled(const struct wish *wish, const struct options *options) {
  return wish->is_on &&
         (wish->options.rate != options->rate || wish->options.mode != options->mode);
}

/* A change of wishes has two halves, between which streams may begin. This one ends the past. */
static void settle(void) {
  const struct options *running = sampler_options();
  if (running && wanted() && samples_alike(running, wanted()))
    sampler_catch_up();
  else
    sampler_stop(false);
}

static vmscope_status proceed(void) {
  const struct options *options = wanted();
  sinks[SINK_SHARED].is_muted = !runs.is_on && !own.is_on;
  sinks[SINK_LOCAL].is_muted = !own.is_on;
  sinks[SINK_ATTACHED].is_muted = !clients.is_on;
  if (!options) return VMSCOPE_OK;
  if (is_overruled(&own, options))
    report_note_to(SINK_LOCAL, "options",
                   "This process was also being sampled by `vmscope run`, so it had the mode of "
                   "that, and at least its rate.");
  if (is_overruled(&clients, options))
    report_note_to(SINK_ATTACHED, "options",
                   "A process was also being sampled by itself or by `vmscope run`, and meanwhile "
                   "had the rate and mode of that.");
  if (sampler_options() || is_exiting) return VMSCOPE_OK;
  sampler_stop(false); /* one that was left without a reader */
  return sampler_start(options);
}

static void follow_wishes(void) {
  settle();
  if (proceed()) report_note("start", vmscope_error());
}

/* Gives up a wish that cannot be met, so that the others go on. Returns `status`. */
static vmscope_status withdraw(struct wish *wish, struct wish before, vmscope_status status) {
  *wish = before;
  follow_wishes();
  return status;
}

/* ---- The program's own sampling ---- */

const struct options *control_own_options(void) { return own.is_on ? sampler_options() : NULL; }

bool control_is_run_sampling(void) { return runs.is_on && shared_arena() && sampler_options(); }

static vmscope_status start(const struct options *options) {
  struct wish before = own;
  own = (struct wish){true, *options};
  own.options.attached &= !before.is_on || before.options.attached;
  settle();
  output_resume();
  output_open_shared(SINK_SHARED);
  vmscope_status status = output_open_local(window_of(options), options->fresh);
  if (!status) status = proceed();
  return status ? withdraw(&own, before, status) : VMSCOPE_OK;
}

static vmscope_status check_process(void) {
  if (output_is_ours()) return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "this process was not made by fork(), so it cannot be sampled");
}

vmscope_status vmscope_start(const char *text) {
  struct options options;
  vmscope_status status = check_process();
  if (!status) status = options_parse(&options, text, own_threads_include(gettid()));
  if (status) return status;
  sampler_control_begin();
  status = start(&options);
  sampler_control_end();
  return status;
}

vmscope_status vmscope_stop(void) {
  vmscope_status status = check_process();
  if (status) return status;
  sampler_control_begin();
  own.is_on = false;
  follow_wishes();
  sampler_control_end();
  return VMSCOPE_OK;
}

vmscope_status vmscope_clear(void) {
  vmscope_status status = check_process();
  if (status) return status;
  sampler_control_begin();
  sampler_catch_up();
  status = output_clear(!runs.is_on);
  sampler_control_end();
  return status;
}

vmscope_status recording_listen(void) {
  vmscope_status status = check_process();
  return status ? status : listener_start(true);
}

/* ---- Clients ---- */

void control_stop_for_client(void) {
  sampler_control_begin();
  if (own.options.attached) own.is_on = false;
  follow_wishes();
  sampler_control_end();
}

static void follow_client(void) {
  const struct arena *arena = shared_arena_of(SINK_ATTACHED);
  if (clients.is_on && (!arena || arena->paused)) {
    clients.is_on = false;
    follow_wishes();
  }
  if (client_arena && !arena) {
    output_close_attached();
    client_arena = 0;
  }
}

static vmscope_status attach(int descriptor, uint64_t identity) {
  follow_client();
  const struct arena *arena = shared_arena_of(SINK_ATTACHED);
  if (arena && identity != client_arena)
    return error_set(VMSCOPE_SYSTEM, "process %u is attached to it already", arena->collector_pid);
  vmscope_status status = arena ? VMSCOPE_OK : shared_join_client(descriptor);
  if (status) return status;
  client_arena = identity;
  arena = shared_arena_of(SINK_ATTACHED);
  if (!arena || arena->paused) return VMSCOPE_OK;

  struct options options;
  status = options_of_arena(&options, arena, true);
  if (status) return status;
  clients = (struct wish){true, options};
  settle();
  output_open_shared(SINK_ATTACHED);
  status = proceed();
  return status ? withdraw(&clients, (struct wish){0}, status) : VMSCOPE_OK;
}

vmscope_status control_attach(int descriptor, uint64_t *identity) {
  struct stat file;
  if (fstat(descriptor, &file) != 0) return error_set(VMSCOPE_SYSTEM, "%s", strerror(errno));
  sampler_control_begin();
  vmscope_status status = attach(descriptor, file.st_ino);
  if (client_arena == file.st_ino) *identity = file.st_ino;
  sampler_control_end();
  return status;
}

void control_detach(uint64_t identity) {
  sampler_control_begin();
  struct arena *arena = shared_arena_of(SINK_ATTACHED);
  if (arena && identity == client_arena) arena->finished = true;
  follow_client();
  sampler_control_end();
}

bool control_is_attached(void) { return clients.is_on && sampler_options(); }

bool control_follow_client(void) {
  if (!client_arena) return false;
  sampler_control_begin();
  follow_client();
  output_flush(); /* while it is paused there is no sampler thread to do this */
  sampler_control_end();
  return client_arena != 0;
}

/* ---- Brackets ---- */

vmscope_status recording_viewer(int64_t is_working) {
  if (is_working != 0 && is_working != 1)
    return error_set(VMSCOPE_INVALID, "viewer: the argument must be 1 or 0");
  accounts_excuse(is_working);
  return VMSCOPE_OK;
}

/* The listener goes first, since it could start the sampler again. */
bool control_step_aside(void) {
  if ((!sampler_options() && !listener_is_on() && !keeper_is_running()) || !output_is_ours())
    return false;
  listener_step_aside();
  sampler_control_begin();
  steps_aside++;
  sampler_step_aside();
  keeper_stop(false);
  sampler_control_end();
  return true;
}

bool control_step_aside_for_fork(void) {
  leaves_children_aside = true;
  return control_step_aside();
}

void control_step_back(void) {
  sampler_control_begin();
  if (steps_aside) steps_aside--;
  if (proceed()) report_note("start", vmscope_error());
  if (keeper_start()) report_note("publish", vmscope_error());
  sampler_control_end();
  listener_step_back();
}

/* ---- The life of the process ---- */

const void *vmscope_host(const char *name) {
  FOR_HOSTS(host) if (name && strcmp((*host)->name, name) == 0) return (*host)->entry;
  return NULL;
}

static void before_fork(void) {
  listener_before_fork();
  for (enum lock which = 0; which < LOCK_COUNT; which++) lock(which);
  forking_thread = gettid();
  had_threads = program_has_threads();
}

static void unlock_all(void) {
  for (enum lock which = LOCK_COUNT; which-- > 0;) unlock(which);
}

static void in_parent(void) {
  unlock_all();
  listener_after_fork(false);
}

static void in_child(void) {
  int saved_errno = errno;
  uint64_t began = clock_now();
  if (had_threads) libraries_distrust_lock();
  output_after_fork();
  connections_after_fork();
  unlock_all();
  sampler_after_fork(forking_thread, steps_aside && !leaves_children_aside && wanted());
  steps_aside = 0;
  /* The connection whose end would stop it is the parent's. */
  if (own.is_on && own.options.attached) control_stop_for_client();
  keeper_after_fork();
  listener_after_fork(true);
  accounts_add_cost(clock_now() - began);
  errno = saved_errno;
}

static void join_run(struct arena *arena, char **arguments) {
  if (!arena->is_optional) output_open_shared(SINK_SHARED);
  vmscope_status status = options_parse(&runs.options, "", false);
  runs.is_on = !status && !arena->paused;
  /* With a window, the program can save the recent past itself when something goes wrong. */
  if (!status && runs.options.last > 0) {
    status = output_open_local(window_of(&runs.options), false);
    if (!status) own = runs;
  }
  if (!status) status = proceed();
  if (status) report_note("start", vmscope_error());
  publish_inherit(arena->publishes);
  FOR_HOSTS(host) if ((*host)->preload)(*host)->preload(arguments);
  if (arena->listens && listener_start(false)) report_note("listen", vmscope_error());
  arena->is_loaded = true;
}

__attribute__((constructor)) static void on_load(int count, char **arguments) {
  (void)count;
  int saved_errno = errno;
  /* An allocator that guards itself against fork must register first, so that it is usable again
   * by the time our handler runs in the child. */
  void *volatile wakes_allocator = malloc(1);
  free(wakes_allocator);
  pthread_atfork(before_fork, in_parent, in_child);
  shared_join_run();
  struct arena *arena = shared_arena_of(SINK_SHARED);
  if (arena) join_run(arena, arguments);
  if (arena) accounts_add_cpu_cost(clock_read(CLOCK_THREAD_CPUTIME_ID) - process_loaded_at);
  errno = saved_errno;
}

/* The listener may hold the lock for a moment; so may, for ever, the thread that is exiting. */
static bool lock_for_exit(void) {
  uint64_t deadline = clock_now() + (listener_is_on() ? LAST_LOCK_WAIT : 0);
  while (!try_lock(LOCK_CONTROL)) {
    if (clock_now() >= deadline) return false;
    usleep(100);
  }
  return true;
}

__attribute__((destructor)) static void on_exit_process(void) {
  if (!output_is_ours()) return;
  int state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  listener_at_exit();
  if (lock_for_exit()) {
    is_exiting = true;
    sampler_stop(true);
    keeper_stop(true);
    uint64_t deadline = clock_now() + LAST_REPORTS_WAIT;
    while ((shared_arena() || shared_arena_of(SINK_ATTACHED)) && !output_flush() &&
           clock_now() < deadline)
      usleep(1000);
    unlock(LOCK_CONTROL);
  }
  pthread_setcancelstate(state, NULL);
}
