/* The primitives that start and stop sampling, and the recorder's part in the life of the process:
 * load, fork and exit.
 *
 * Three parties may want samples: the program, `vmscope run`, and a client who has attached. None
 * starts, stops or clears another's recording, except that `run --paused` records whenever the
 * program does. There is one sampler, and joint_options says how it serves them all.
 *
 * To change who gets samples: set the demand, call finish_old_demands, open any new stream, and
 * call meet_demands. */
#include "vm-plugin/control/control.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/launch/launch.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/control/analysis_library.h"
#include "vm-plugin/control/listener.h"
#include "vm-plugin/control/recordings.h"
#include "vm-plugin/kit/sources.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/stack/host.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAST_REPORTS_WAIT SECOND
#define LAST_LOCK_WAIT (200 * MILLISECOND)

/* Under LOCK_CONTROL. */
static struct demand run, client;
static _Atomic uint64_t client_arena; /* its identity, or 0 */
static bool is_exiting;
static unsigned suspensions; /* by threads that have yet to call control_resume */
static _Atomic bool leaves_children_suspended;

static pid_t forking_thread;
static bool had_threads, was_ours; /* at the fork */

/* ---- The one sampler ---- */

static bool samples_alike(const struct options *a, const struct options *b) {
  return a->rate == b->rate && a->mode == b->mode && a->triggers == b->triggers &&
         a->budget == b->budget && a->exact_lines == b->exact_lines && a->attached == b->attached;
}

static uint64_t window_of(const struct options *options) {
  return (uint64_t)(options->last * (double)SECOND);
}

/* The program's options come before those of `run`, and those before a client's. But the program
 * cannot change what the weights of `run` mean, or make its samples fewer. The result is NULL if
 * nobody wants samples, and lasts until the next call. */
static const struct options *joint_options(void) {
  static struct options joint;
  if (run.is_on && !shared_arena()) run.is_on = false;
  const struct options *programs = recordings_options();
  if (!programs) return run.is_on ? &run.options : client.is_on ? &client.options : NULL;
  if (!run.is_on) return programs;
  joint = *programs;
  joint.mode = run.options.mode;
  joint.triggers = run.options.triggers;
  joint.may_interrupt = run.options.may_interrupt;
  joint.budget = run.options.budget;
  joint.attached = false;
  if (joint.rate < run.options.rate) joint.rate = run.options.rate;
  return &joint;
}

static bool is_overruled(const struct options *asked) {
  const struct options *joint = joint_options();
  return asked->rate != joint->rate || asked->mode != joint->mode ||
         asked->budget != joint->budget || asked->triggers != joint->triggers;
}

/* Gives the samples and totals until now to the streams that were on until now, and stops the
 * sampler unless it can go on as it is. */
static void finish_old_demands(void) {
  const struct options *running = sampler_options(), *joint = joint_options();
  if (running && joint && samples_alike(running, joint))
    sampler_catch_up();
  else
    sampler_stop(false);
}

/* Switches each stream on or off, and starts the sampler if it is needed and stopped. */
static vmscope_status meet_demands(void) {
  const struct options *options = joint_options();
  bool is_program_on = recordings_options();
  recordings_switch();
  sinks[SINK_SHARED].is_muted = !run.is_on && !is_program_on;
  sinks[SINK_LOCAL].is_muted = !is_program_on;
  sinks[SINK_ATTACHED].is_muted = !client.is_on;
  if (!options) return VMSCOPE_OK;
  if (client.is_on && sinks[SINK_ATTACHED].is_open && is_overruled(&client.options))
    report_note_to(sink_send, &sinks[SINK_ATTACHED], "options",
                   "A process was also being sampled by itself or by `vmscope run`, and meanwhile "
                   "had the rate and mode of that.");
  if (sampler_options() || is_exiting) return VMSCOPE_OK;
  sampler_stop(false); /* one that was left without a reader */
  return sampler_start(options);
}

/* For a change that opens no stream, and whose failure has no caller to go to. */
static void change_demand(struct demand *demand, struct demand changed) {
  *demand = changed;
  finish_old_demands();
  if (meet_demands()) report_note("start", vmscope_error());
}

static void end_demand(struct demand *demand) { change_demand(demand, (struct demand){0}); }

/* ---- The program's recordings ---- */

bool control_is_run_sampling(void) { return run.is_on && shared_arena() && sampler_options(); }

static vmscope_status start_recording(struct recording *recording, const struct options *asked) {
  struct demand before = recording->demand;
  struct local_stream *stream = &recording->stream;
  const struct options *others = recordings_options();
  recording->demand = (struct demand){true, *asked};
  /* The mode says what a weight means, so a spy does not change it under another recording. */
  if (recording->spy && others) recording->demand.options.mode = others->mode;
  recording->demand.options.attached &= !before.is_on || before.options.attached;
  finish_old_demands();
  output_open_deferred();
  output_open_shared(SINK_SHARED);
  bool goes_on = recording->is_kept && stream->window == window_of(asked) && !asked->fresh;
  vmscope_status status = goes_on ? VMSCOPE_OK : output_open_local(stream, window_of(asked));
  if (!status) status = meet_demands();
  if (!status) sampler_find_caller();
  if (status)
    change_demand(&recording->demand, before);
  else if (is_overruled(asked))
    report_note_to(local_send, stream, "options",
                   "This process was also being sampled by `vmscope run`, `start` or a spy, so it "
                   "had the mode of that, its trigger and budget, and at least its rate.");
  return status;
}

static vmscope_status refuse_process(void) {
  if (sandbox_keeps_us_out())
    return error_set(
        VMSCOPE_SYSTEM,
        "a seccomp filter could kill this process for the system call %s, so it cannot be sampled",
        sandbox_name(sandbox_fatal().needed));
  return error_set(VMSCOPE_SYSTEM, "this process was not made by fork(), so it cannot be sampled");
}

vmscope_status vmscope_start(const char *text) {
  if (!output_may_begin()) return refuse_process();
  struct options options;
  vmscope_status status = options_parse(&options, text, own_threads_include(gettid()));
  if (!status) status = sources_add_folders(text);
  if (status) return status;
  sampler_control_begin();
  struct recording *own = recordings_own();
  status = start_recording(own, &options);
  own->is_kept |= !status;
  sampler_control_end();
  return status;
}

vmscope_status vmscope_stop(void) {
  if (!output_is_ours()) return refuse_process();
  sampler_control_begin();
  end_demand(&recordings_own()->demand);
  sampler_control_end();
  return VMSCOPE_OK;
}

vmscope_status vmscope_clear(void) {
  if (!output_is_ours()) return refuse_process();
  sampler_control_begin();
  struct recording *own = recordings_own();
  sampler_catch_up();
  if (!run.is_on) output_clear_run();
  vmscope_status status =
      own->stream.is_open ? output_open_local(&own->stream, own->stream.window) : VMSCOPE_OK;
  if (!status) own->is_kept = own->demand.is_on;
  sampler_control_end();
  return status;
}

static vmscope_status begin_spy(const char *text, int64_t *handle) {
  struct options options;
  vmscope_status status = options_parse(&options, "", false);
  if (recordings_options()) options = *recordings_options();
  options.last = 0;
  if (!status) status = options_apply(&options, text, false);
  if (!status) status = sources_add_folders(text);
  if (status) return status;
  struct recording *spy = recordings_add_spy();
  if (!spy) return error_no_memory();
  *handle = spy->spy;
  status = start_recording(spy, &options);
  if (status) recordings_remove_spy(spy);
  return status;
}

vmscope_status recording_spy_begin(const char *options, int64_t *spy) {
  if (!output_may_begin()) return refuse_process();
  sampler_control_begin();
  vmscope_status status = begin_spy(options, spy);
  sampler_control_end();
  return status;
}

/* The spy ends first, so that it does even if there can be no profile, and so that loading the
 * analysis is no part of its stretch. */
vmscope_status recording_spy_end(int64_t handle, int64_t *profile) {
  if (!output_is_ours()) return refuse_process();
  sampler_control_begin();
  struct recording *spy = recordings_find_spy(handle);
  if (spy) {
    output_open_deferred();
    spy->spy = 0; /* so that no second call finds it */
    end_demand(&spy->demand);
  }
  sampler_control_end();
  if (!spy) return error_set(VMSCOPE_NOT_FOUND, "no spy %" PRId64 " is running", handle);

  void (*build)(void);
  vmscope_status status = analysis_library_find("analysis_build", &build);
  sampler_control_begin();
  if (!status && !spy->stream.is_open) status = output_open_local(&spy->stream, 0);
  if (!status) status = analysis_library_build(build, &spy->stream, profile);
  recordings_remove_spy(spy);
  sampler_control_end();
  return status;
}

vmscope_status recording_listen(void) {
  return output_may_begin() ? listener_start(true) : refuse_process();
}

/* The collector has checked its folders, and searches them itself if this process cannot. */
static void adopt_source_path(const struct arena *arena) {
  char options[ARENA_OPTIONS_SIZE] = "";
  memcpy(options, arena->options, sizeof options - 1);
  (void)sources_add_folders(options);
}

/* ---- Clients ---- */

void control_stop_for_client(void) {
  sampler_control_begin();
  struct demand *own = &recordings_own()->demand;
  if (own->options.attached) end_demand(own);
  sampler_control_end();
}

static void follow_client(void) {
  const struct arena *arena = shared_arena_of(SINK_ATTACHED);
  if (client.is_on && (!arena || arena->paused)) end_demand(&client);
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
  adopt_source_path(arena);
  client = (struct demand){true, options};
  finish_old_demands();
  output_open_shared(SINK_ATTACHED);
  status = meet_demands();
  if (status) end_demand(&client);
  return status;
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

bool control_is_attached(void) { return client.is_on && sampler_options(); }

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
  accounts_exclude(is_working);
  return VMSCOPE_OK;
}

/* The listener goes first, since it could start the sampler again. */
bool control_suspend(void) {
  if ((!sampler_options() && !listener_is_on() && !publish_thread_is_running()) ||
      !output_is_ours())
    return false;
  listener_suspend();
  sampler_control_begin();
  suspensions++;
  sampler_suspend();
  publish_thread_stop(false);
  sampler_control_end();
  return true;
}

bool control_suspend_for_fork(void) {
  leaves_children_suspended = true;
  return control_suspend();
}

void control_resume(void) {
  if (sandbox_keeps_us_out()) return;
  sampler_control_begin();
  if (suspensions) suspensions--;
  if (meet_demands()) report_note("start", vmscope_error());
  if (publish_thread_start()) report_note("publish", vmscope_error());
  sampler_control_end();
  listener_resume();
}

static void deliver_last_reports(void) {
  uint64_t deadline = clock_now() + LAST_REPORTS_WAIT;
  while ((shared_arena() || shared_arena_of(SINK_ATTACHED)) && !output_flush() &&
         clock_now() < deadline)
    usleep(1000);
  output_give_up();
}

static void count_as_filtered(enum obstacle obstacle) {
  struct arena *arena = shared_joined_run();
  if (arena) launch_count_filtered(&arena->launches, obstacle, program_invocation_short_name);
}

/* Our threads are suspended even if they can go on, since one may be about to make such a call. */
void control_before_filter(struct fatal_calls fatal) {
  bool is_new = fatal.needed || fatal.spared & ~sandbox_fatal().spared;
  if (!is_new || sandbox_keeps_us_out() || output_is_in_parents_memory()) return;
  bool must_leave = fatal.needed, is_suspended = control_suspend();
  if (must_leave && output_is_ours()) {
    sampler_control_begin();
    if (client.is_on && sinks[SINK_ATTACHED].is_open)
      report_note_to(sink_send, &sinks[SINK_ATTACHED], "filter",
                     "Sampling of a process ended when it asked for a seccomp filter.");
    is_exiting = true;
    sampler_stop(false);
    signal_release();
    deliver_last_reports();
    sampler_control_end();
    listener_at_exit();
  }
  sandbox_add_fatal(fatal);
  if (must_leave) count_as_filtered(OBSTACLE_OWN_FILTER);
  if (is_suspended && !must_leave) control_resume();
}

/* ---- The life of the process ---- */

const void *vmscope_host(const char *name) {
  FOR_HOSTS(host) if (name && strcmp((*host)->name, name) == 0) return (*host)->entry;
  return NULL;
}

/* A process that a clone made unseen by us has a copy of any lock that one of our threads held just
 * then. Its children are left alone, as it is itself. */
static _Thread_local bool ignores_fork;

static bool is_any_lock_held(void) {
  for (enum lock which = 0; which < LOCK_COUNT; which++) {
    if (!try_lock(which)) return true;
    unlock(which);
  }
  return false;
}

static void before_fork(void) {
  ignores_fork = sandbox_keeps_us_out() || (!output_is_ours() && is_any_lock_held());
  if (ignores_fork) return;
  listener_before_fork();
  for (enum lock which = 0; which < LOCK_COUNT; which++) lock(which);
  forking_thread = gettid();
  had_threads = program_has_threads();
  was_ours = output_is_ours();
}

static void unlock_all(void) {
  for (enum lock which = LOCK_COUNT; which-- > 0;) unlock(which);
}

static void in_parent(void) {
  if (ignores_fork) return;
  unlock_all();
  listener_after_fork(false);
}

static void in_child(void) {
  if (ignores_fork) return;
  int saved_errno = errno;
  uint64_t began = clock_now();
  if (had_threads) libraries_distrust_lock();
  output_after_fork(was_ours);
  connections_after_fork();
  unlock_all();
  sampler_after_fork(forking_thread, suspensions && !leaves_children_suspended && joint_options());
  suspensions = 0;
  /* The connection whose end would stop a client's `start` is the parent's. */
  struct demand *own = &recordings_own()->demand;
  if (recordings_after_fork(forking_thread) || own->options.attached) {
    sampler_control_begin();
    change_demand(own, own->options.attached ? (struct demand){0} : *own);
    sampler_control_end();
  }
  publish_thread_after_fork();
  listener_after_fork(true);
  accounts_add_cost(clock_now() - began);
  errno = saved_errno;
}

/* Nothing resets the C library's locks in such a child, so no other thread may be there to hold
 * one. Nor are the handlers called with which publishing follows a fork. */
bool control_before_clone(void) {
  if (program_has_threads() || publish_thread_is_running() || !control_suspend()) return false;
  before_fork();
  return true;
}

void control_after_clone(bool is_child) {
  if (is_child) {
    own_threads_avoid(forking_thread);
    in_child();
  } else {
    in_parent();
    control_resume();
  }
}

static void join_run(struct arena *arena, char **arguments) {
  if (!arena->is_optional) output_open_shared(SINK_SHARED);
  adopt_source_path(arena);
  vmscope_status status = options_parse(&run.options, "", false);
  run.is_on = !status && !arena->paused;
  /* With a window, the program can save the recent past itself when something goes wrong. */
  if (!status && run.options.last > 0) {
    struct recording *own = recordings_own();
    status = output_open_local(&own->stream, window_of(&run.options));
    if (!status) own->demand = run;
    own->is_kept = own->demand.is_on;
  }
  if (!status) status = meet_demands();
  if (status) report_note("start", vmscope_error());
  publish_inherit(arena->publishes);
  FOR_HOSTS(host) if ((*host)->preload)(*host)->preload(arguments);
  if (arena->listens && listener_start(false)) report_note("listen", vmscope_error());
  arena->is_loaded = true;
}

__attribute__((constructor)) static void on_load(int count, char **arguments) {
  (void)count;
  if (sandbox_keeps_us_out()) return; /* another library's constructor has installed a filter */
  int saved_errno = errno;
  /* An allocator that guards itself against fork must register first, so that it is usable again
   * by the time our handler runs in the child. */
  void *volatile wakes_allocator = malloc(1);
  free(wakes_allocator);
  pthread_atfork(before_fork, in_parent, in_child);
  shared_join_run();
  struct arena *arena = shared_arena_of(SINK_SHARED);
  if (arena) sandbox_learn(&arena->launches.sandbox);
  if (sandbox_keeps_us_out()) {
    count_as_filtered(OBSTACLE_FILTER);
  } else if (arena) {
    join_run(arena, arguments);
    accounts_add_cpu_cost(clock_read(CLOCK_THREAD_CPUTIME_ID) - process_loaded_at);
  }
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
    publish_thread_stop(true);
    deliver_last_reports();
    unlock(LOCK_CONTROL);
  }
  pthread_setcancelstate(state, NULL);
}
