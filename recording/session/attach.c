/* `vmscope attach`: records a running process and its descendants, and leaves them as they were.
 * Those that listen send their samples to a collector. If none does, an observer samples them. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/stream/options.h"
#include "recording/session/loop.h"
#include "recording/supervisor/signals.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- Processes that listen ---- */

/* Has them follow the collector's arena, and waits for their answers. Nothing is collected
 * meanwhile, so that a start that is refused writes no file. */
static void tell_listeners(struct session *session) {
  attachment_tell(session->attachment, collector_arena_descriptor(session->collector));
  while (attachment_is_waiting(session->attachment)) {
    usleep(1000);
    attachment_poll(session->attachment);
  }
}

static void say_who_listens(const struct session *session, pid_t pid) {
  size_t count = attachment_count(session->attachment);
  if (!attachment_has_root(session->attachment))
    session->hint("process %d does not listen, but %zu process%s that it started %s", pid, count,
                  count == 1 ? "" : "es", count == 1 ? "does" : "do");
  else if (count > 1)
    session->hint("process %d has %zu descendant%s, recorded too", pid, count - 1,
                  count == 2 ? "" : "s");
}

static vmscope_status finish_listeners(struct session *session) {
  vmscope_status status = attachment_describe(session->attachment, session->destination.builder);
  if (!status)
    status = collector_set_options(session->collector, session->options.start_options, true);
  if (status) return status;
  if (attachment_count(session->attachment)) tell_listeners(session);
  status = collector_finish(session->collector);
  if (status || collector_has_heard(session->collector)) return status;
  return error_set(VMSCOPE_SYSTEM,
                   "no profile was written, because no process could map the buffer of samples");
}

/* ---- Processes that do not ---- */

/* The flag that needs a recorder inside the process, or NULL. */
static const char *flag_needing_recorder(const struct options *options) {
  if (options->mode == MODE_WALL) return "--mode wall";
  if (options->triggers == TRIGGER_THREAD) return "--trigger thread";
  if (options->triggers == TRIGGER_TIMER) return "--trigger timer";
  return options->budget > 0 ? "--budget" : NULL;
}

static vmscope_status create_observer(struct session *session, pid_t pid) {
  struct options options = OPTIONS_DEFAULT;
  vmscope_status status = options_apply(&options, session->options.start_options, true);
  if (status) return status;
  const char *flag = flag_needing_recorder(&options);
  if (flag) return error_set(VMSCOPE_SYSTEM, "perf events cannot do %s", flag);
  struct observer_options wanted = {pid, (uint64_t)options.rate, session->collector_options.window};
  return observer_create(session->destination.builder, &wanted, &session->observer);
}

/* vmscope_error says that the process does not listen, and a failure adds to that. */
static vmscope_status fall_back(struct session *session, pid_t pid) {
  struct buffer advice = {0};
  buffer_add_string(&advice, vmscope_error());
  loop_close_sources(session);
  vmscope_status status = create_observer(session, pid);
  if (status)
    error_describe("%s. Nor can it be profiled from outside: %s", buffer_string(&advice),
                   vmscope_error());
  else
    session->hint("process %d does not listen, so it is sampled from outside, by perf events", pid);
  buffer_free(&advice);
  return status;
}

/* ---- The session ---- */

static vmscope_status begin(struct session *session, pid_t pid) {
  vmscope_status status = attachment_create(pid, &session->attachment);
  if (!status) status = destination_open(&session->destination, &session->options, session->format);
  if (!status)
    status = collector_create(session->destination.builder, &session->collector_options,
                              &session->collector);
  if (status) return status;
  tell_listeners(session);
  status = attachment_outcome(session->attachment);
  if (!status) say_who_listens(session, pid);
  return status == VMSCOPE_NOT_FOUND ? fall_back(session, pid) : status;
}

/* Ctrl-C is a driver's to deal with, and under nohup SIGHUP means nothing. */
static bool means_end(const struct session *session, int signal) {
  if (signal == SIGINT || signal == SIGQUIT) return !session->driver.is_there;
  return signal == SIGTERM || (signal == SIGHUP && !signal_is_ignored(SIGHUP));
}

static bool have_processes_ended(const struct session *session) {
  if (session->observer) return observer_has_ended(session->observer);
  return attachment_has_ended(session->attachment) && !collector_process_count(session->collector);
}

/* Returns whether it went well. */
static bool record(struct session *session, pid_t pid, double duration, const sigset_t *watched) {
  driver_say_recording(&session->driver, pid);
  if (duration > 0)
    session->hint("recording process %d for %g s", pid, duration);
  else
    session->hint("recording process %d. To finish, press Ctrl-C or run: kill %d", pid, getpid());
  uint64_t end = duration > 0 ? clock_now() + (uint64_t)(duration * SECOND) : UINT64_MAX;
  do {
    int signal = signals_wait(watched, session->driver.socket, loop_due(session, end));
    if (means_end(session, signal) || driver_has_left(&session->driver) || clock_now() >= end)
      break;
    if (!loop_collect(session)) return false;
  } while (!have_processes_ended(session));
  vmscope_status status = loop_advance(session, true);
  if (!status)
    status = session->observer ? observer_finish(session->observer) : finish_listeners(session);
  return loop_finish(session, status, 0);
}

int session_attach(struct session *session, pid_t pid, double duration) {
  sigset_t watched;
  signals_block((const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}, &watched, NULL);
  loop_allow_many_descriptors();
  if (!session->options.output) session->options.output = SESSION_DEFAULT_PATH;
  vmscope_status status = begin(session, pid);
  int outcome = status                                     ? loop_fail(session, status)
                : record(session, pid, duration, &watched) ? EXIT_SUCCESS
                                                           : EXIT_FAILURE;
  loop_close(session);
  free(session);
  return outcome;
}
