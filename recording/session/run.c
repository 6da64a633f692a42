/* vmscope run: starts a command with the recorder preloaded, and collects until its tree has ended.
 * Once the command runs, no failure of ours stops it or changes the exit status. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/socket_path.h"
#include "protocol/base/text.h"
#include "recording/session/loop.h"
#include "recording/supervisor/child.h"
#include "recording/supervisor/obstacle.h"
#include "recording/supervisor/preload.h"
#include "viewer/cli/installation.h"
#include "viewer/cli/run_options.h"
#include "viewer/cli/terminal.h"

#include <sys/resource.h>
#include <unistd.h>

/* What outlives the command by less than this is only winding down, and is not worth a word. */
#define GRACE (300 * MILLISECOND)
#define LAST_REPORTS (150 * MILLISECOND) /* within this a recorder sees that we have finished */

struct run {
  char **command;
  const struct run_options *options;
  pid_t pid; /* the command's, also after it has ended */
  struct child child;
  struct preload preload;
  struct recording recording;
  struct collector *collector; /* for as long as the recording has a feed */
  uint32_t notes_said;
  char own_path[40]; /* the output, if the usual default is left to others */
};

/* ---- The feed ---- */

static uint64_t feed_due(void *run) { return collector_due(((struct run *)run)->collector); }
static bool feed_has_heard(void *run) {
  return collector_has_heard(((struct run *)run)->collector);
}
static void feed_begin_file(void *run) { collector_begin_file(((struct run *)run)->collector); }
static void feed_destroy(void *run) { collector_destroy(((struct run *)run)->collector); }

static void pass_on_news(struct run *run, bool is_last) {
  const struct arena *arena = collector_arena(run->collector);
  if (arena->is_loaded) driver_say_recording(&run->recording.driver, run->pid);
  for (; run->notes_said < arena->note_count && run->notes_said < ARENA_NOTES; run->notes_said++) {
    const char *note = arena->notes[run->notes_said];
    if (!*note && !is_last) return; /* it is still being written */
    terminal_say("%.*s", ARENA_NOTE_SIZE, note);
  }
}

static vmscope_status feed_poll(void *context) {
  struct run *run = context;
  pass_on_news(run, false);
  return collector_poll(run->collector);
}

static vmscope_status feed_finish(void *context) {
  struct run *run = context;
  pass_on_news(run, true);
  vmscope_status status = collector_finish(run->collector);
  if (status || collector_has_heard(run->collector)) return status;
  if (collector_arena(run->collector)->is_loaded && collector_arena(run->collector)->is_optional)
    return error_set(VMSCOPE_NOT_FOUND, "no profile was written, because %s never started sampling",
                     run->command[0]);
  return obstacle_explain(run->command[0], &collector_arena(run->collector)->launches);
}

static const struct feed feed = {.due = feed_due,
                                 .poll = feed_poll,
                                 .has_heard = feed_has_heard,
                                 .begin_file = feed_begin_file,
                                 .finish = feed_finish,
                                 .destroy = feed_destroy};

/* ---- Beginning ---- */

static vmscope_status describe_command(struct run *run) {
  struct buffer line = {0};
  for (char **word = run->command; *word; word++) {
    if (line.size) buffer_add_string(&line, " ");
    text_add_quoted(&line, *word);
  }
  vmscope_status status =
      builder_set_property(run->recording.destination.builder, "command", buffer_string(&line));
  buffer_free(&line);
  return status;
}

static vmscope_status check_sockets(void) {
  char base[SOCKET_BASE_SIZE];
  vmscope_status status = socket_base_find(base);
  return status ? status : socket_folder_prepare(base);
}

/* Such a run is there for other profilers, and writes a file only if its program starts sampling.
 */
static bool is_optional(const struct run_options *options) {
  return options->collector.paused && (options->listens || options->publishes);
}

/* An optional run leaves the default name to `attach`. */
static vmscope_status open_destination(struct run *run) {
  struct destination_options options = run->options->destination;
  if (is_optional(run->options) && !arguments_get(options.arguments, "output")) {
    (void)snprintf(run->own_path, sizeof run->own_path, "profile-%d.vmscope", getpid());
    options.path = run->own_path;
  }
  return destination_open(&run->recording.destination, &options);
}

static vmscope_status prepare(struct run *run) {
  const struct run_options *options = run->options;
  struct recording *recording = &run->recording;
  child_prepare(&run->child);
  run->child.ignores_keyboard = recording->driver.is_there;
  vmscope_status status = options->listens ? check_sockets() : VMSCOPE_OK;
  if (!status) status = preload_create(&run->preload);
  if (!status) status = open_destination(run);
  if (!status) status = describe_command(run);
  if (!status)
    status = collector_create(recording->destination.builder, &options->collector, &run->collector);
  if (status) return status;
  recording->feed = &feed;
  recording->context = run;
  struct arena *arena = collector_arena(run->collector);
  arena->listens = options->listens;
  arena->publishes = options->publishes;
  arena->is_optional = is_optional(options);
  return VMSCOPE_OK;
}

static vmscope_status start(struct run *run) {
  const char *variables[] = {"LD_PRELOAD", run->preload.value.data, ARENA_VARIABLE,
                             collector_arena_path(run->collector), NULL};
  vmscope_status status =
      child_start(&run->child, run->command, variables, &collector_arena(run->collector)->launches);
  if (status) return status;
  run->pid = run->child.pid;
  recording_allow_many_descriptors();
  if (run->options->listens && !run->recording.driver.is_there)
    terminal_say("listening; to profile it, run: %s attach %d", installation_command(), run->pid);
  return VMSCOPE_OK;
}

/* ---- Following ---- */

/* Processes that go on stop sampling, and name the functions of their last samples. */
static void wind_down(struct run *run) {
  if (!run->recording.feed || !run->child.has_descendants) return;
  collector_arena(run->collector)->finished = true;
  for (uint64_t end = clock_now() + LAST_REPORTS; run->child.has_descendants && clock_now() < end;)
    child_wait(&run->child, -1, end);
}

/* Waits until something happens or `deadline` comes, and collects if it is time to. */
static void step(struct run *run, uint64_t deadline) {
  struct recording *recording = &run->recording;
  child_wait(&run->child, recording->driver.socket, recording_due(recording, deadline));
  recording_collect(recording);
  if (!driver_has_left(&recording->driver)) return;
  wind_down(run);
  recording_finish(recording, 0);
}

static bool has_more_to_record(const struct run *run) {
  return run->recording.feed && run->child.has_descendants;
}

static void follow(struct run *run) {
  const struct child *child = &run->child;
  while (child->pid) step(run, UINT64_MAX);
  for (uint64_t end = clock_now() + GRACE; has_more_to_record(run) && clock_now() < end;)
    step(run, end);
  if (!has_more_to_record(run) || child->asked_to_end) return;
  if (!run->recording.driver.is_there)
    terminal_say("%s has ended, but processes that it started live on: still %s. To finish, "
                 "press Ctrl-C or run: kill %d",
                 run->command[0], collector_has_heard(run->collector) ? "recording" : "waiting",
                 getpid());
  if (!run->recording.driver.is_there && run->options->listens)
    terminal_say("to profile them, run: %s attach %d", installation_command(), getpid());
  while (has_more_to_record(run) && !child->asked_to_end) step(run, UINT64_MAX);
}

static double seconds(struct timeval time) {
  return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* All that our children have used, unless the options leave a part of that out on purpose. */
static double expected_cpu(const struct run_options *options) {
  struct rusage usage;
  if (options->collector.paused || options->collector.window || options->destination.period ||
      getrusage(RUSAGE_CHILDREN, &usage) != 0)
    return 0;
  return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

static int record(struct run *run) {
  vmscope_status status = prepare(run);
  int refusal = status ? recording_fail(&run->recording, status) : 0;
  if (!status && (status = start(run))) recording_fail(&run->recording, status);
  if (!status) {
    double earlier = expected_cpu(run->options); /* of the shell that we replaced */
    follow(run);
    wind_down(run);
    recording_finish(&run->recording, expected_cpu(run->options) - earlier);
  }
  recording_close(&run->recording);
  preload_destroy(&run->preload, run->child.has_descendants);
  return refusal;
}

static int run(const struct arguments *arguments) {
  struct run_options options = {0};
  struct run run = {.command = arguments->operands, .options = &options};
  vmscope_status status = driver_open(&run.recording.driver, arguments);
  if (!status) status = run_options_parse(&options, arguments);
  int refusal = status ? recording_reject(&run.recording, arguments) : record(&run);
  buffer_free(&options.start_options);
  int outcome = child_imitate(&run.child);
  return refusal ? refusal : outcome;
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "profile a command, unedited, from its first moment",
    .description =
        "Profiles COMMAND and every process that it starts. It keeps its input, output,\n"
        "signals and exit status; vmscope's own words go to stderr.",
    .flags = run_flags,
    .takes_command = true,
    .run = run};
