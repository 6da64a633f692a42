/* `vmscope run`: starts a command with the recorder preloaded, and collects until it and its
 * descendants have ended. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/socket_path.h"
#include "protocol/base/text.h"
#include "recording/collector/missed.h"
#include "recording/session/loop.h"
#include "recording/supervisor/child.h"
#include "recording/supervisor/preload.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* A descendant that outlives the command by less than this is not worth a message. */
#define GRACE (300 * MILLISECOND)
#define LAST_REPORTS (150 * MILLISECOND) /* within this a recorder sees that we have finished */

struct run {
  struct session *session; /* it is recording for as long as it has a collector */
  char **command;
  pid_t pid; /* the command's, also after it has ended */
  struct child child;
  struct preload preload;
  uint32_t notes_said;
  char own_path[40]; /* the output, if the usual default is left to `attach` */
};

/* ---- Beginning ---- */

static vmscope_status describe_command(struct run *run) {
  struct buffer line = {0};
  for (char **word = run->command; *word; word++) {
    if (line.size) buffer_add_string(&line, " ");
    text_add_quoted(&line, *word);
  }
  vmscope_status status =
      builder_set_property(run->session->destination.builder, "command", buffer_string(&line));
  buffer_free(&line);
  return status;
}

static vmscope_status check_sockets(void) {
  char base[SOCKET_BASE_SIZE];
  vmscope_status status = socket_base_find(base);
  return status ? status : socket_folder_prepare(base);
}

/* Such a run is there for `attach` or another profiler, and writes a file only if its program
 * starts sampling. */
static bool is_optional(const struct session *session) {
  return session->options.paused && (session->options.listen || session->publishes);
}

static vmscope_status prepare(struct run *run) {
  struct session *session = run->session;
  child_prepare(&run->child);
  run->child.ignores_keyboard = session->driver.is_there;
  (void)snprintf(run->own_path, sizeof run->own_path, "profile-%d.vmscope", getpid());
  if (!session->options.output)
    session->options.output = is_optional(session) ? run->own_path : SESSION_DEFAULT_PATH;
  vmscope_status status = session->options.listen ? check_sockets() : VMSCOPE_OK;
  if (!status) status = preload_create(&run->preload);
  if (!status) status = destination_open(&session->destination, &session->options, session->format);
  if (!status) status = describe_command(run);
  if (!status)
    status = collector_create(session->destination.builder, &session->collector_options,
                              &session->collector);
  if (status) return status;
  struct arena *arena = collector_arena(session->collector);
  arena->listens = session->options.listen;
  arena->publishes = session->publishes;
  arena->is_optional = is_optional(session);
  return VMSCOPE_OK;
}

static vmscope_status start(struct run *run) {
  const struct session *session = run->session;
  const char *variables[] = {"LD_PRELOAD", run->preload.value.data, ARENA_VARIABLE,
                             collector_arena_path(session->collector), NULL};
  vmscope_status status = child_start(&run->child, run->command, variables,
                                      &collector_arena(session->collector)->launches);
  if (status) return status;
  run->pid = run->child.pid;
  loop_allow_many_descriptors();
  if (session->options.listen)
    session->hint("listening; to profile it, run: %s attach %d", program_invocation_name, run->pid);
  return VMSCOPE_OK;
}

/* ---- Collecting and finishing ---- */

/* Passes on what the recorders have put into the arena for the driver and the user. */
static void relay_messages(struct run *run, bool is_last) {
  const struct arena *arena = collector_arena(run->session->collector);
  if (arena->is_loaded) driver_say_recording(&run->session->driver, run->pid);
  for (; run->notes_said < arena->note_count && run->notes_said < ARENA_NOTES; run->notes_said++) {
    const char *note = arena->notes[run->notes_said];
    if (!*note && !is_last) return; /* it is still being written */
    run->session->options.say("%.*s", ARENA_NOTE_SIZE, note);
  }
}

/* Gives the processes that live on time to stop sampling, and to name the functions of their last
 * samples. */
static void stop_descendants(struct run *run) {
  if (!run->session->collector || !run->child.has_descendants) return;
  collector_arena(run->session->collector)->finished = true;
  for (uint64_t end = clock_now() + LAST_REPORTS; run->child.has_descendants && clock_now() < end;)
    child_wait(&run->child, -1, end);
}

static vmscope_status finish_collector(struct run *run) {
  struct collector *collector = run->session->collector;
  const struct arena *arena = collector_arena(collector);
  relay_messages(run, true);
  vmscope_status status = collector_finish(collector);
  if (status || collector_has_heard(collector)) return status;
  if (arena->is_loaded && arena->is_optional)
    return error_set(VMSCOPE_NOT_FOUND, "no profile was written, because %s never started sampling",
                     run->command[0]);
  return missed_explain_command(&arena->launches, run->command[0]);
}

static void finish(struct run *run, double expected_cpu) {
  if (!run->session->collector) return;
  vmscope_status status = loop_advance(run->session, true);
  loop_finish(run->session, status ? status : finish_collector(run), expected_cpu);
}

/* Waits until something happens or `deadline` comes, and collects if it is time to. */
static void step(struct run *run, uint64_t deadline) {
  struct session *session = run->session;
  child_wait(&run->child, session->driver.socket, loop_due(session, deadline));
  if (session->collector) relay_messages(run, false);
  loop_collect(session);
  if (!driver_has_left(&session->driver)) return;
  stop_descendants(run);
  finish(run, 0);
}

static bool has_more_to_record(const struct run *run) {
  return run->session->collector && run->child.has_descendants;
}

static void collect_until_end(struct run *run) {
  const struct session *session = run->session;
  const struct child *child = &run->child;
  while (child->pid) step(run, UINT64_MAX);
  for (uint64_t end = clock_now() + GRACE; has_more_to_record(run) && clock_now() < end;)
    step(run, end);
  if (!has_more_to_record(run) || child->asked_to_end) return;
  session->hint("%s has ended, but processes that it started live on: still %s. To finish, "
                "press Ctrl-C or run: kill %d",
                run->command[0], collector_has_heard(session->collector) ? "recording" : "waiting",
                getpid());
  if (session->options.listen)
    session->hint("to profile them, run: %s attach %d", program_invocation_name, getpid());
  while (has_more_to_record(run) && !child->asked_to_end) step(run, UINT64_MAX);
}

static double seconds(struct timeval time) {
  return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* All that our children have used; or 0 if the options leave a part of that out on purpose. */
static double expected_cpu(const struct session_options *options) {
  struct rusage usage;
  if (options->paused || options->last > 0 || options->rotate > 0 ||
      getrusage(RUSAGE_CHILDREN, &usage) != 0)
    return 0;
  return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

int session_run(struct session *session, char **command) {
  struct run run = {session, .command = command};
  vmscope_status status = prepare(&run);
  int refusal = status ? loop_fail(session, status) : 0;
  if (!status && (status = start(&run))) loop_fail(session, status);
  if (!status) {
    double earlier = expected_cpu(&session->options); /* of the shell that we replaced */
    collect_until_end(&run);
    stop_descendants(&run);
    finish(&run, expected_cpu(&session->options) - earlier);
  }
  loop_close(session);
  free(session);
  preload_destroy(&run.preload, run.child.has_descendants);
  int outcome = child_end_alike(&run.child);
  return refusal ? refusal : outcome;
}
