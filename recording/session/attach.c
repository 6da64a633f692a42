/* vmscope attach: records a running process and its workers, and leaves them as they were. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "recording/remote/attachment.h"
#include "recording/session/fallback.h"
#include "recording/session/loop.h"
#include "recording/supervisor/signals.h"
#include "viewer/cli/run_options.h"
#include "viewer/cli/terminal.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- The feed of processes that listen ---- */

struct listeners {
  struct attachment *attachment;
  struct collector *collector;
  struct builder *builder;
  const char *start_options;
};

static uint64_t listeners_due(void *context) {
  const struct listeners *self = context;
  uint64_t due = attachment_due(self->attachment);
  return collector_due(self->collector) < due ? collector_due(self->collector) : due;
}

static vmscope_status listeners_poll(void *context) {
  struct listeners *self = context;
  if (clock_now() >= attachment_due(self->attachment)) attachment_poll(self->attachment);
  return clock_now() >= collector_due(self->collector) ? collector_poll(self->collector)
                                                       : VMSCOPE_OK;
}

static bool listeners_have_heard(void *context) {
  return collector_has_heard(((struct listeners *)context)->collector);
}

static bool listeners_have_ended(void *context) {
  const struct listeners *self = context;
  return attachment_has_ended(self->attachment) && !collector_member_count(self->collector);
}

static void listeners_begin_file(void *context) {
  collector_begin_file(((struct listeners *)context)->collector);
}

/* Nothing is collected meanwhile, so that a start that is refused writes no file. */
static void tell(struct listeners *self) {
  attachment_tell(self->attachment, collector_arena_descriptor(self->collector));
  while (!attachment_is_settled(self->attachment)) {
    usleep(1000);
    attachment_poll(self->attachment);
  }
}

static vmscope_status listeners_finish(void *context) {
  struct listeners *self = context;
  vmscope_status status = attachment_describe(self->attachment, self->builder);
  if (!status) status = collector_direct(self->collector, self->start_options, true);
  if (status) return status;
  if (attachment_count(self->attachment)) tell(self);
  status = collector_finish(self->collector);
  if (status || collector_has_heard(self->collector)) return status;
  return error_set(VMSCOPE_SYSTEM,
                   "no profile was written, because no process could map the buffer of samples");
}

static void listeners_destroy(void *context) {
  struct listeners *self = context;
  collector_destroy(self->collector);
  attachment_destroy(self->attachment);
}

static const struct feed listeners_feed = {
    listeners_due,        listeners_poll,   listeners_have_heard, listeners_have_ended,
    listeners_begin_file, listeners_finish, listeners_destroy};

/* ---- The command ---- */

static void say_who(const struct attachment *attachment, pid_t pid) {
  size_t count = attachment_count(attachment);
  const char *plural = count == 1 ? "" : "es";
  if (!attachment_has_root(attachment))
    terminal_say("process %d does not listen, but %zu process%s that it started %s", pid, count,
                 plural, count == 1 ? "does" : "do");
  else if (count > 1)
    terminal_say("process %d has %zu descendant%s, recorded too", pid, count - 1,
                 count == 2 ? "" : "s");
}

static vmscope_status begin(struct recording *recording, struct listeners *listeners,
                            const struct run_options *options) {
  recording->feed = &listeners_feed;
  recording->context = listeners;
  listeners->start_options = options->collector.start_options;
  vmscope_status status = attachment_create(options->pid, &listeners->attachment);
  if (!status) status = destination_open(&recording->destination, &options->destination);
  listeners->builder = recording->destination.builder;
  if (!status)
    status = collector_create(listeners->builder, &options->collector, &listeners->collector);
  if (status) return status;
  tell(listeners);
  status = attachment_outcome(listeners->attachment);
  if (!status && !recording->driver.is_there) say_who(listeners->attachment, options->pid);
  if (status != VMSCOPE_NOT_FOUND) return status;
  listeners_destroy(listeners);
  recording->feed = NULL;
  return fallback_begin(recording, options);
}

/* Ctrl-C is a driver's to deal with, and under nohup SIGHUP means nothing. */
static bool means_end(const struct recording *recording, int signal) {
  if (signal == SIGINT || signal == SIGQUIT) return !recording->driver.is_there;
  return signal == SIGTERM || (signal == SIGHUP && !signal_is_ignored(SIGHUP));
}

static void follow(struct recording *recording, const struct run_options *options,
                   const sigset_t *watched) {
  driver_say_recording(&recording->driver, options->pid);
  if (!recording->driver.is_there && options->duration)
    terminal_say("recording process %d for %g s", options->pid, (double)options->duration / SECOND);
  else if (!recording->driver.is_there)
    terminal_say("recording process %d. To finish, press Ctrl-C or run: kill %d", options->pid,
                 getpid());
  uint64_t end = options->duration ? clock_now() + options->duration : UINT64_MAX;
  for (bool goes_on = true; goes_on;) {
    int signal = signals_wait(watched, recording->driver.socket, recording_due(recording, end));
    goes_on = !means_end(recording, signal) && !driver_has_left(&recording->driver) &&
              clock_now() < end && recording_collect(recording) &&
              !recording->feed->has_ended(recording->context);
  }
}

static int record(struct recording *recording, const struct run_options *options) {
  static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  sigset_t watched;
  sigemptyset(&watched);
  for (size_t i = 0; i < sizeof ending / sizeof *ending; i++) sigaddset(&watched, ending[i]);
  signals_block(&watched, NULL);
  recording_allow_many_descriptors();

  struct listeners listeners = {0};
  vmscope_status status = begin(recording, &listeners, options);
  if (status) {
    int refusal = recording_fail(recording, status);
    recording_close(recording);
    return refusal;
  }
  follow(recording, options, &watched);
  return recording_finish(recording, 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int attach(const struct arguments *arguments) {
  struct recording recording = {0};
  struct run_options options = {0};
  vmscope_status status = driver_open(&recording.driver, arguments);
  if (!status) status = attach_options_parse(&options, arguments);
  int outcome = status ? recording_reject(&recording, arguments) : record(&recording, &options);
  buffer_free(&options.start_options);
  return outcome;
}

const struct command attach_command = {
    .name = "attach",
    .operands = "PID",
    .summary = "profile a running process and its workers, then let go",
    .description =
        "Profiles the process PID and its descendants, present and future, until Ctrl-C\n"
        "or their end. To have them listen, start them with 'vmscope run --paused --listen'\n"
        "or have them call listen(). Others are sampled from outside, by perf events.",
    .flags = attach_flags,
    .run = attach};
