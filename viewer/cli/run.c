/* vmscope run: starts a command with the recorder preloaded, and collects until its tree has ended.
 * Once the command runs, no failure of ours stops it or changes the exit status. */
#include "protocol/base/clock.h"
#include "protocol/stream/arena.h"
#include "viewer/cli/child.h"
#include "viewer/cli/preload.h"
#include "viewer/cli/run_options.h"
#include "viewer/cli/summary.h"
#include "viewer/cli/terminal.h"
#include "viewer/cli/text.h"

#include <sys/resource.h>
#include <unistd.h>

/* What outlives the command by less than this is only winding down, and is not worth a word. */
#define GRACE (300 * MILLISECOND)

struct recording {
  char **command;
  struct child child;
  struct preload preload;
  struct destination destination;
  struct collector *collector; /* NULL once recording has failed */
};

static vmscope_status describe_command(struct recording *recording) {
  struct buffer line = {0};
  for (char **word = recording->command; *word; word++) {
    if (line.size) buffer_add_string(&line, " ");
    text_add_quoted(&line, *word);
  }
  vmscope_status status =
      builder_set_property(recording->destination.builder, "command", buffer_string(&line));
  buffer_free(&line);
  return status;
}

static vmscope_status prepare(struct recording *recording, const struct run_options *options) {
  child_prepare(&recording->child);
  vmscope_status status = preload_create(&recording->preload);
  if (!status) status = destination_open(&recording->destination, &options->destination);
  if (!status) status = describe_command(recording);
  if (status) return status;
  return collector_create(recording->destination.builder, &options->collector,
                          &recording->collector);
}

static vmscope_status start(struct recording *recording) {
  const char *variables[] = {"LD_PRELOAD", recording->preload.value.data, ARENA_VARIABLE,
                             collector_arena_path(recording->collector), NULL};
  return child_start(&recording->child, recording->command, variables);
}

static void stop_recording(struct recording *recording) {
  collector_destroy(recording->collector);
  recording->collector = NULL;
  destination_close(&recording->destination);
}

/* Waits until something happens or `deadline` comes, and collects if it is time to. */
static void step(struct recording *recording, uint64_t deadline) {
  struct collector *collector = recording->collector;
  if (collector && collector_due(collector) < deadline) deadline = collector_due(collector);
  child_wait(&recording->child, deadline);
  if (!collector || clock_now() < collector_due(collector)) return;

  vmscope_status status = collector_poll(collector);
  if (!status && collector_has_heard(collector) && clock_now() >= recording->destination.due) {
    status = destination_rotate(&recording->destination);
    collector_begin_file(collector);
  }
  if (!status) return;
  terminal_say("%s. Recording has stopped; the program goes on.", vmscope_error());
  stop_recording(recording);
}

static bool has_more_to_record(const struct recording *recording) {
  return recording->collector && recording->child.has_descendants;
}

static void follow(struct recording *recording) {
  const struct child *child = &recording->child;
  while (child->pid) step(recording, UINT64_MAX);
  for (uint64_t end = clock_now() + GRACE; has_more_to_record(recording) && clock_now() < end;)
    step(recording, end);
  if (!has_more_to_record(recording) || child->asked_to_end) return;
  terminal_say("%s has ended, but processes that it started live on: still recording. To finish, "
               "press Ctrl-C or run: kill %d",
               recording->command[0], getpid());
  while (has_more_to_record(recording) && !child->asked_to_end) step(recording, UINT64_MAX);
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

static void finish(struct recording *recording, double cpu) {
  if (!recording->collector) return;
  if (collector_finish(recording->collector) != VMSCOPE_OK)
    terminal_say("%s", vmscope_error());
  else if (collector_has_heard(recording->collector))
    summary_say(&recording->destination, cpu);
  else
    terminal_say("no profile was written, because %s never loaded the recorder. A program that is "
                 "statically linked, setuid or built for another processor ignores LD_PRELOAD; it "
                 "can link libvmscope and call vmscope_start itself.",
                 recording->command[0]);
}

static int run(const struct arguments *arguments) {
  struct run_options options;
  if (run_options_parse(&options, arguments) != VMSCOPE_OK) {
    buffer_free(&options.start_options);
    return arguments_reject(arguments, "%s", vmscope_error());
  }
  struct recording recording = {.command = arguments->operands};
  int refusal = command_outcome(prepare(&recording, &options));
  if (!refusal && command_outcome(start(&recording)) == 0) {
    double earlier = expected_cpu(&options); /* of the shell that we replaced */
    follow(&recording);
    finish(&recording, expected_cpu(&options) - earlier);
  }
  stop_recording(&recording);
  preload_destroy(&recording.preload, recording.child.has_descendants);
  buffer_free(&options.start_options);
  int status = child_imitate(&recording.child);
  return refusal ? refusal : status;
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
