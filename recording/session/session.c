/* The loop that `run` and `attach` share, and then each of the two.
 *
 * Both open the destination and create the sources of samples. Then they sleep until next_due and
 * call collect, over and over. To end, they call advance with `is_ending`, finish their source, and
 * pass the outcome to finish_session. */
#include "recording/session/session.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/socket_path.h"
#include "protocol/base/text.h"
#include "protocol/stream/options.h"
#include "recording/collector/collector.h"
#include "recording/observer/observer.h"
#include "recording/remote/attachment.h"
#include "recording/session/destination.h"
#include "recording/supervisor/child.h"
#include "recording/supervisor/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* A descendant that outlives the command by less than this is not worth a message. */
#define GRACE (300 * MILLISECOND)
#define LAST_REPORTS (150 * MILLISECOND) /* within this a recorder sees that we have finished */

enum { EXIT_USAGE = 2 };

struct session {
  struct session_options options;
  struct collector_options collector_options;
  const struct export_format *format; /* of --export, or NULL */
  uint32_t publishes;                 /* as from publishing_parse */
  /* options.say, for what only a person needs: it does nothing under a driver. */
  void (*hint)(const char *format, ...) __attribute__((format(printf, 1, 2)));
  int driver; /* its socket; -1 if there is none, or after the last line */
  bool has_driver_heard_start;
  struct destination destination;

  /* The sources of samples: for `run` a collector and mostly an observer; for `attach` a collector
   * with an attachment, or else an observer. All are NULL before the recording begins and once it
   * has ended. */
  struct collector *collector;
  struct attachment *attachment;
  struct observer *observer;
};

/* ---- The driver ---- */

/* docs/attach.md describes the lines that it is sent: first `recording`, then `finished` or
 * `failed`, after which its socket is closed. Nothing here waits. */

static vmscope_status open_driver(const char *control, int *driver) {
  *driver = -1;
  if (!control) return VMSCOPE_OK;
  char *end;
  long socket = strtol(control, &end, 10);
  int type = 0;
  if (*end || socket <= STDERR_FILENO || socket > INT_MAX ||
      getsockopt((int)socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
      type != SOCK_STREAM)
    return error_set(VMSCOPE_INVALID,
                     "--control must be the descriptor of a stream socket, from 3 up, not '%s'",
                     control);
  *driver = (int)socket;
  fcntl(*driver, F_SETFD, FD_CLOEXEC);
  return VMSCOPE_OK;
}

/* Whether its input has ended. */
static bool has_driver_left(int driver) {
  char ignored[4096];
  if (driver < 0) return false;
  ssize_t size = recv(driver, ignored, sizeof ignored, MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

static bool send_line(int driver, const char *line) {
  return driver >= 0 && send(driver, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

static bool send_last_line(int *driver, const char *line) {
  bool is_heard = send_line(*driver, line);
  has_driver_left(*driver); /* to close with input unread would reset the connection */
  if (*driver >= 0) close(*driver);
  *driver = -1;
  return is_heard;
}

/* Does nothing a second time. */
static void send_recording(struct session *session, pid_t pid) {
  char line[32];
  (void)snprintf(line, sizeof line, "recording %d\n", pid);
  if (!session->has_driver_heard_start) send_line(session->driver, line);
  session->has_driver_heard_start = true;
}

/* Sends vmscope_error(). Returns false if no driver heard it, and the user must be told. */
static bool send_failure(int *driver) {
  struct buffer line = {0};
  buffer_add_string(&line, "failed ");
  text_add_visible(&line, text_of(vmscope_error()));
  buffer_add_string(&line, "\n");
  bool is_heard =
      send_last_line(driver, line.failed ? "failed out of memory\n" : buffer_string(&line));
  buffer_free(&line);
  return is_heard;
}

bool session_refuse(const char *control) {
  int driver;
  return open_driver(control, &driver) == VMSCOPE_OK && send_failure(&driver);
}

/* ---- The options whose values only the recorder or the analysis knows ---- */

/* The error of an option of `start` begins with its name, which is also that of its flag. */
static vmscope_status check_start_options(const char *start_options) {
  vmscope_status status = options_apply(&OPTIONS_DEFAULT, start_options, false);
  return status == VMSCOPE_INVALID ? error_set(status, "--%s", vmscope_error()) : status;
}

static vmscope_status parse_capacity(const char *text, size_t *capacity) {
  char *unit;
  unsigned long size = strtoul(text, &unit, 10);
  int shift = strcasecmp(unit, "K") == 0 ? 10 : strcasecmp(unit, "M") == 0 ? 20 : 0;
  *capacity = size <= ARENA_RING_SPACE && (shift || !*unit) ? size << shift : 0;
  if (*capacity >= RING_LEAST_CAPACITY && *capacity <= ARENA_RING_SPACE &&
      (*capacity & (*capacity - 1)) == 0)
    return VMSCOPE_OK;
  return error_set(VMSCOPE_INVALID, "--buffer must be a power of two from %dK to %dM, not '%s'",
                   RING_LEAST_CAPACITY >> 10, ARENA_RING_SPACE >> 20, text);
}

static vmscope_status find_format(const struct session_options *options,
                                  const struct export_format **format) {
  const struct export_format *suggested =
      options->output ? export_format_of_path(options->output) : NULL;
  if (suggested)
    return error_set(VMSCOPE_INVALID,
                     "-o names the profile itself; for %s, give -o NAME.vmscope --export %s",
                     suggested->name, suggested->name);
  *format = options->export ? export_format_named(options->export) : NULL;
  return options->export && !*format ? VMSCOPE_INVALID : VMSCOPE_OK;
}

static void say_nothing(const char *format, ...) { (void)format; }

static vmscope_status set_up(struct session *session, const struct session_options *options) {
  *session =
      (struct session){*options,
                       .collector_options = {options->start_options, options->paused,
                                             ARENA_RING_SPACE, (uint64_t)(options->last * SECOND)},
                       .hint = options->control ? say_nothing : options->say};
  if (!options->output) session->options.output = SESSION_DEFAULT_PATH;
  vmscope_status status = open_driver(options->control, &session->driver);
  if (!status) status = check_start_options(options->start_options);
  if (!status && options->buffer)
    status = parse_capacity(options->buffer, &session->collector_options.ring_capacity);
  if (!status) status = find_format(options, &session->format);
  if (!status && options->publish) status = publishing_parse(options->publish, &session->publishes);
  return status;
}

/* The flag that needs a recorder inside the process, or NULL. */
static const char *flag_needing_recorder(const struct options *options) {
  if (options->mode == MODE_WALL) return "--mode wall";
  if (options->triggers == TRIGGER_THREAD) return "--trigger thread";
  if (options->triggers == TRIGGER_TIMER) return "--trigger timer";
  return options->budget > 0 ? "--budget" : NULL;
}

/* Fails if the options rule out an observer. */
static vmscope_status find_outside_rate(const struct session *session, uint64_t *rate) {
  struct options options = OPTIONS_DEFAULT;
  vmscope_status status = options_apply(&options, session->options.start_options, true);
  *rate = (uint64_t)options.rate;
  if (status) return status;
  if (!clock_tick())
    return error_set(VMSCOPE_SYSTEM, "gVisor, or a kernel like it, has no perf events");
  const char *flag = session->options.paused ? "--paused" : flag_needing_recorder(&options);
  return flag ? error_set(VMSCOPE_SYSTEM, "perf events cannot do %s", flag) : VMSCOPE_OK;
}

/* ---- The loop ---- */

static vmscope_status open_destination_and_collector(struct session *session) {
  struct destination *destination = &session->destination;
  vmscope_status status = destination_open(destination, &session->options, session->format);
  if (status) return status;
  return collector_create(destination->builder, &session->collector_options, &session->collector);
}

static void close_sources(struct session *session) {
  observer_destroy(session->observer); /* it may use the collector's arena */
  collector_destroy(session->collector);
  attachment_destroy(session->attachment);
  session->collector = NULL;
  session->attachment = NULL;
  session->observer = NULL;
}

/* It may be called again. */
static void close_session(struct session *session) {
  close_sources(session);
  destination_close(&session->destination);
}

/* Each source needs descriptors for each process. */
static void allow_many_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* When collect is next due, or `deadline` if that is sooner. */
static uint64_t next_due(const struct session *session, uint64_t deadline) {
  if (session->collector) deadline = MIN(deadline, collector_due(session->collector));
  if (session->attachment) deadline = MIN(deadline, attachment_due(session->attachment));
  return session->observer ? MIN(deadline, observer_due(session->observer)) : deadline;
}

/* Under `run` the collector commits the file, for the observer too. */
static void tell_collector_of_observer(struct session *session) {
  if (session->collector && observer_has_heard(session->observer))
    collector_share_builder(session->collector);
}

static vmscope_status poll_sources(struct session *session) {
  if (session->observer && clock_now() >= observer_due(session->observer)) {
    vmscope_status status = observer_poll(session->observer);
    if (status) return status;
    tell_collector_of_observer(session);
  }
  if (session->attachment && clock_now() >= attachment_due(session->attachment))
    attachment_poll(session->attachment);
  bool is_due = session->collector && clock_now() >= collector_due(session->collector);
  return is_due ? collector_poll(session->collector) : VMSCOPE_OK;
}

/* As destination_advance, once a process has reported. */
static vmscope_status advance(struct session *session, bool is_ending) {
  if (session->collector && !collector_has_heard(session->collector)) return VMSCOPE_OK;
  bool has_rotated;
  vmscope_status status = destination_advance(&session->destination, is_ending, &has_rotated);
  if (has_rotated && session->collector) collector_begin_file(session->collector);
  if (has_rotated && session->observer) observer_begin_file(session->observer);
  return status;
}

/* Polls the sources and begins the next file, if it is time to. Returns false if that failed: it
 * has then said so, and closed the session. */
static bool collect(struct session *session) {
  if (clock_now() < next_due(session, UINT64_MAX)) return true;
  vmscope_status status = poll_sources(session);
  if (!status) status = advance(session, false);
  if (!status) return true;
  if (!send_failure(&session->driver))
    session->options.say("%s. Recording has stopped; the program goes on.", vmscope_error());
  close_session(session);
  return false;
}

/* Tells the driver, or else the user, why `status` is a failure. Returns the exit status. */
static int report_failure(struct session *session, vmscope_status status) {
  if (!send_failure(&session->driver)) session->options.say("%s", vmscope_error());
  return status == VMSCOPE_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

/* Exports the finished file, says how it all went and closes the session. Returns the exit status
 * of `attach`. */
static int finish_session(struct session *session, vmscope_status status, double expected_cpu) {
  status = destination_finish(&session->destination, status);
  if (status)
    report_failure(session, status);
  else if (!session->options.control)
    destination_summarize(&session->destination, expected_cpu);
  close_session(session);
  send_last_line(&session->driver, "finished\n");
  return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* ---- `run`: a command and its descendants, with the recorder preloaded or from outside ---- */

struct run {
  struct session *session; /* it is recording for as long as it has a collector */
  char **command;
  pid_t pid; /* the command's, also after it has ended */
  struct child child;
  uint32_t notes_said;
};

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

/* Without one the run goes on, and its notes give the reason for each program that needed it. */
static void offer_observer(struct session *session) {
  uint64_t rate;
  if (find_outside_rate(session, &rate) ||
      observer_create_for_run(session->destination.builder, session->collector, rate,
                              session->collector_options.window, &session->observer))
    collector_refuse_watching(session->collector);
}

static vmscope_status prepare_run(struct run *run, bool is_optional) {
  struct session *session = run->session;
  vmscope_status status = child_prepare(&run->child);
  run->child.ignores_keyboard = session->options.control != NULL;
  if (!status && session->options.listen) status = check_sockets();
  if (!status) status = open_destination_and_collector(session);
  if (!status) status = describe_command(run);
  if (status) return status;
  collector_start_answering(session->collector, run->child.file_list);
  struct arena *arena = collector_arena(session->collector);
  arena->listens = session->options.listen;
  arena->publishes = session->publishes;
  arena->is_optional = is_optional;
  offer_observer(session);
  return VMSCOPE_OK;
}

/* A paused run leaves the choice of a trigger to whoever starts the sampling. */
static vmscope_status check_kernel(const struct session_options *options) {
  struct options parsed = OPTIONS_DEFAULT;
  vmscope_status status = options_apply(&parsed, options->start_options, false);
  return status || options->paused ? status : options_check_kernel(&parsed);
}

static vmscope_status start_command(struct run *run) {
  const struct session *session = run->session;
  if (check_kernel(&session->options)) collector_arena(session->collector)->finished = true;
  vmscope_status status =
      child_start(&run->child, run->command, collector_arena_path(session->collector),
                  collector_arena(session->collector));
  if (status) return status;
  run->pid = run->child.pid;
  allow_many_descriptors();
  if (session->options.listen)
    session->hint("listening; to profile it, run: %s attach %d", program_invocation_name, run->pid);
  return VMSCOPE_OK;
}

/* Passes on what the recorders have put into the arena for the driver and the user. */
static void relay_messages(struct run *run, bool is_last) {
  const struct arena *arena = collector_arena(run->session->collector);
  if (arena->is_loaded || arena->launches.has_watched) send_recording(run->session, run->pid);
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
  relay_messages(run, true);
  vmscope_status status = collector_finish(collector);
  if (status || collector_has_heard(collector)) return status;
  return collector_explain_silence(collector, run->command[0]);
}

static void finish_run(struct run *run, double expected_cpu) {
  if (!run->session->collector) return;
  vmscope_status status = advance(run->session, true);
  if (!status && run->session->observer) {
    status = observer_finish(run->session->observer);
    tell_collector_of_observer(run->session);
  }
  finish_session(run->session, status ? status : finish_collector(run), expected_cpu);
}

/* Waits until something happens or `deadline` comes, and collects if it is time to. */
static void step(struct run *run, uint64_t deadline) {
  struct session *session = run->session;
  child_wait(&run->child, session->driver, next_due(session, deadline));
  if (session->collector) relay_messages(run, false);
  collect(session);
  if (!has_driver_left(session->driver)) return;
  stop_descendants(run);
  finish_run(run, 0);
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

int session_run(const struct session_options *options, char **command) {
  struct session session;
  if (set_up(&session, options)) return SESSION_WRONG_OPTIONS;
  /* Such a run is there for `attach` or another profiler, so it leaves the default name to them,
   * and writes a file only if its program starts sampling. */
  bool is_optional = options->paused && (options->listen || session.publishes);
  char own_path[40];
  (void)snprintf(own_path, sizeof own_path, "profile-%d.vmscope", getpid());
  if (is_optional && !options->output) session.options.output = own_path;

  struct run run = {&session, .command = command};
  vmscope_status status = prepare_run(&run, is_optional);
  int refusal = status ? report_failure(&session, status) : 0;
  if (!status && (status = start_command(&run))) report_failure(&session, status);
  if (!status && check_kernel(options)) {
    error_describe("%s runs without a profile. %s", command[0], vmscope_error());
    report_failure(&session, VMSCOPE_SYSTEM);
    close_session(&session);
  }
  if (!status) {
    double before = expected_cpu(options); /* of the shell that we replaced */
    collect_until_end(&run);
    stop_descendants(&run);
    finish_run(&run, expected_cpu(options) - before);
  }
  close_session(&session);
  int outcome = child_end_alike(&run.child);
  return refusal ? refusal : outcome;
}

/* ---- `attach`: a running process and its descendants ---- */

/* Those that listen send their samples to a collector. If none does, an observer samples them. */

/* Has the listeners follow the collector's arena, and waits for their answers. Nothing is collected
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

static vmscope_status create_observer(struct session *session, pid_t pid) {
  uint64_t rate;
  vmscope_status status = find_outside_rate(session, &rate);
  if (status) return status;
  return observer_create(session->destination.builder, pid, rate, session->collector_options.window,
                         &session->observer);
}

/* vmscope_error says that the process does not listen, and a failure adds to that. */
static vmscope_status fall_back(struct session *session, pid_t pid) {
  struct buffer advice = {0};
  buffer_add_string(&advice, vmscope_error());
  close_sources(session);
  vmscope_status status = create_observer(session, pid);
  if (status)
    error_describe("%s. Nor can it be profiled from outside: %s", buffer_string(&advice),
                   vmscope_error());
  else
    session->hint("process %d does not listen, so it is sampled from outside, by perf events", pid);
  buffer_free(&advice);
  return status;
}

static vmscope_status begin_attachment(struct session *session, pid_t pid) {
  vmscope_status status = attachment_create(pid, &session->attachment);
  if (!status) status = open_destination_and_collector(session);
  if (status) return status;
  collector_start_answering(session->collector, -1);
  tell_listeners(session);
  status = attachment_outcome(session->attachment);
  if (!status) say_who_listens(session, pid);
  return status == VMSCOPE_NOT_FOUND ? fall_back(session, pid) : status;
}

static bool have_processes_ended(const struct session *session) {
  if (session->observer) return observer_has_ended(session->observer);
  return attachment_has_ended(session->attachment) && !collector_process_count(session->collector);
}

/* Returns the exit status. */
static int record_attached(struct session *session, pid_t pid, double duration,
                           const sigset_t *watched) {
  send_recording(session, pid);
  if (duration > 0)
    session->hint("recording process %d for %g s", pid, duration);
  else
    session->hint("recording process %d. To finish, press Ctrl-C or run: kill %d", pid, getpid());
  uint64_t end = duration > 0 ? clock_now() + (uint64_t)(duration * SECOND) : UINT64_MAX;
  bool has_driver = session->options.control; /* Ctrl-C is then the driver's to deal with */
  do {
    int signal = signals_wait(watched, session->driver, next_due(session, end));
    if (signal_means_end(signal, has_driver) || has_driver_left(session->driver) ||
        clock_now() >= end)
      break;
    if (!collect(session)) return EXIT_FAILURE;
  } while (!have_processes_ended(session));
  vmscope_status status = advance(session, true);
  if (!status)
    status = session->observer ? observer_finish(session->observer) : finish_listeners(session);
  return finish_session(session, status, 0);
}

int session_attach(const struct session_options *options, pid_t pid, double duration) {
  struct session session;
  if (set_up(&session, options)) return SESSION_WRONG_OPTIONS;
  sigset_t watched;
  signals_block((const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}, &watched, NULL);
  allow_many_descriptors();
  vmscope_status status = begin_attachment(&session, pid);
  int outcome = status ? report_failure(&session, status)
                       : record_attached(&session, pid, duration, &watched);
  close_session(&session);
  return outcome;
}
