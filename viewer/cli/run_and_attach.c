/* vmscope run and vmscope attach: their flags and the summary that they print. recording/session
 * does the work. */
#include "protocol/base/cells.h"
#include "protocol/base/query.h"
#include "protocol/base/source_path.h"
#include "protocol/base/text.h"
#include "recording/session/session.h"
#include "viewer/cli/call.h"
#include "viewer/cli/command.h"
#include "viewer/cli/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* ---- The summary, on stderr: what was written, its notes, and what to try next ---- */

enum { CATEGORIES_NAMED = 3 };

#define STARTING_SECONDS 0.005 /* that a process may use before the recorder is loaded */
#define NOTABLE_SECONDS 0.2

static void say_samples(const struct session_summary *summary, const vmscope_rows *info,
                        const vmscope_rows *categories) {
  struct buffer line = {0};
  int64_t samples = (int64_t)cell_number(info, 0, "samples");
  text_add_count(&line, samples);
  buffer_format(&line, " sample%s in %s%s", samples == 1 ? "" : "s",
                summary->is_series ? "the last file, " : "", summary->path);
  for (size_t row = 0; row < vmscope_rows_count(categories) && row < CATEGORIES_NAMED; row++) {
    const char *name = cell_string(categories, row, "name");
    double percent = cell_number(categories, row, "self_percent");
    if (name && percent >= 1) buffer_format(&line, "%s %.0f%% %s", row ? "," : ":", percent, name);
  }
  terminal_say("%s", buffer_string(&line));
  buffer_free(&line);
}

/* A wrapper script reports even if the program that it starts cannot. */
static void say_if_much_is_missing(const vmscope_rows *info, double expected_cpu) {
  double recorded = cell_number(info, 0, "cpu_seconds") + cell_number(info, 0, "cost_seconds");
  double starting = STARTING_SECONDS * cell_number(info, 0, "processes");
  if (expected_cpu < 2 * (recorded + starting) + NOTABLE_SECONDS) return;
  terminal_say("the command used %.1f s of CPU time, but only %.1f s with sampling on. A program "
               "that is setuid, under a strict seccomp filter, or started without our LD_PRELOAD, "
               "is not profiled.",
               expected_cpu, cell_number(info, 0, "cpu_seconds"));
}

static void say_next_command(const struct session_summary *summary) {
  struct buffer line = {0};
  text_add_quoted(&line, program_invocation_name);
  terminal_say("next, try: %s report %s", buffer_string(&line), summary->shell_words);
  buffer_free(&line);
}

static void say_summary(const struct session_summary *summary) {
  struct stat facts;
  if (stat(summary->path, &facts) == 0 && S_ISCHR(facts.st_mode)) return; /* /dev/null */
  int64_t profile = 0;
  vmscope_rows *info = NULL, *categories = NULL;
  vmscope_status status = CALL_FOR_PROFILE(&profile, "open", string_value(summary->path));
  if (!status) status = CALL_FOR_ROWS(&info, "view", integer_value(profile), string_value("info"));
  if (!status)
    status = CALL_FOR_ROWS(&categories, "view", integer_value(profile), string_value("categories"));
  if (status) {
    terminal_say("%s", vmscope_error());
  } else {
    const char *switches = cell_string(info, 0, "switches");
    if (switches) terminal_say("added switches that make the VM name its code: %s", switches);
    const char *outside = cell_string(info, 0, "from_outside");
    if (outside) terminal_say("sampled from outside, by perf events: %s", outside);
    say_samples(summary, info, categories);
    terminal_say_notes(info);
    say_if_much_is_missing(info, summary->expected_cpu);
    if (summary->is_series || vmscope_rows_count(categories)) say_next_command(summary);
  }
  vmscope_rows_free(info);
  vmscope_rows_free(categories);
  close_profile(profile);
}

/* ---- The flags ---- */

#define MOST_SECONDS 1e6

// clang-format off
#define RECORDING_FLAGS                                                                            \
  {"output", "FILE", "where to write the profile (" SESSION_DEFAULT_PATH ")", 'o'},                \
  {"force", NULL, "replace FILE even if read-only or not a profile", 0},                           \
  {"rate", "HZ", "samples a second in each thread, 1 to 10000 (1000)", 0},                         \
  {"mode", "MODE", "cpu: sample running threads (the default)\nwall: sample waiting ones too", 0}, \
  {"trigger", "TRIGGER", "what interrupts a thread: auto, timer, perf, or\n"                       \
                         "thread, which can cut system calls short", 0},                           \
  {"budget", "PERCENT", "lower the rate as needed to cost at most this much", 0},                  \
  {"rotate", "SECONDS", "begin a new file this often; for NAME.vmscope they\n"                     \
                        "are NAME.20260131T235959Z.vmscope, by UTC time", 0},                      \
  {"keep", "N", "with --rotate, remove all but this run's last N files", 0},                       \
  {"export", "FORMAT", "also write each finished file as pprof, folded,\nhtml or callgrind", 0},   \
  {"label", "KEY=VALUE", "put this label on every sample; may be repeated", 0},                    \
  SOURCE_PATH_FLAG,                                                                                \
  {"debuginfod", NULL, "download missing debug information from the\n"                             \
                       "servers that DEBUGINFOD_URLS names", 0},                                   \
  {"last", "SECONDS", "keep only the recent past, and write it at the end", 0},                    \
  {"buffer", "SIZE", "each process's buffer: 64K, 128K ... 4M (4M)", 0},                           \
  {"control", "FD", "report to a program on this socket, and finish when\nits input ends", 0}
// clang-format on

static const struct flag run_flags[] = {
    RECORDING_FLAGS,
    {"paused", NULL, "leave starting and stopping to the program", 0},
    {"listen", NULL, "let 'vmscope attach' and 'vmscope view PID' in", 0},
    {"publish", "FORMATS",
     "announce generated code to other profilers:\njitdump, perfmap, vtune; see also --paused", 0},
    {"exact-lines", NULL, "drop code that was compiled earlier, and lacks lines", 0},
    {0}};

static const struct flag attach_flags[] = {
    {"for", "SECONDS", "finish after so long", 0}, RECORDING_FLAGS, {0}};

static vmscope_status parse_labels(const struct arguments *arguments, struct buffer *labels) {
  for (size_t i = 0; i < arguments->flag_count; i++) {
    const struct given_flag *given = &arguments->flags[i];
    if (strcmp(given->flag->name, "label") != 0) continue;
    if (given->value[0] == '=' || !strchr(given->value, '='))
      return error_set(VMSCOPE_INVALID, "--label must be KEY=VALUE, not '%s'", given->value);
    buffer_add(labels, (const void *)&given->value, sizeof given->value);
  }
  return buffer_extend(labels, sizeof(char *)) ? VMSCOPE_OK : error_no_memory();
}

static vmscope_status parse_limits(const struct arguments *arguments,
                                   struct session_options *options) {
  vmscope_status status = arguments_number(arguments, "--last", 0.01, MOST_SECONDS, &options->last);
  if (!status) status = arguments_number(arguments, "--rotate", 1, MOST_SECONDS, &options->rotate);
  if (!status) status = arguments_integer(arguments, "--keep", 1, 1000000, &options->keep);
  if (status) return status;
  if (options->keep && options->rotate == 0)
    return error_set(VMSCOPE_INVALID, "--keep needs --rotate");
  if (options->rotate > 0 && options->last > 0)
    return error_set(VMSCOPE_INVALID, "give either --rotate or --last, not both");
  return VMSCOPE_OK;
}

/* `options` point into `query`, `labels` and `folders`, which the caller frees whatever the
 * outcome. */
static vmscope_status parse_options(const struct arguments *arguments, struct buffer *query,
                                    struct buffer *labels, struct buffer *folders,
                                    struct session_options *options) {
  static const char *const same_in_start[] = {"rate", "mode", "trigger", "budget", "last", NULL};
  for (const char *const *name = same_in_start; *name; name++)
    arguments_pass(arguments, *name, *name, query);
  arguments_pass(arguments, "exact-lines", "exact_lines", query);
  vmscope_status status = parse_labels(arguments, labels);
  if (!status) status = arguments_source_path(arguments, folders);
  FOR_FOLDERS(folder, *folders) query_append(query, "source_path", folder);
  *options = (struct session_options){.output = arguments_get(arguments, "output"),
                                      .export = arguments_get(arguments, "export"),
                                      .buffer = arguments_get(arguments, "buffer"),
                                      .control = arguments_get(arguments, "control"),
                                      .force = arguments_get(arguments, "force") != NULL,
                                      .debuginfod = arguments_get(arguments, "debuginfod") != NULL,
                                      .labels = (const char *const *)labels->data,
                                      .source_path = buffer_text(folders),
                                      .start_options = buffer_string(query),
                                      .publish = arguments_get(arguments, "publish"),
                                      .paused = arguments_get(arguments, "paused") != NULL,
                                      .listen = arguments_get(arguments, "listen") != NULL,
                                      .say = terminal_say,
                                      .summarize = say_summary};
  if (!status) status = parse_limits(arguments, options);
  if (status) return status;
  if (options->output && !*options->output)
    return error_set(VMSCOPE_INVALID, "the name of the output file is empty");
  return query->failed ? error_no_memory() : VMSCOPE_OK;
}

/* `pid` stays 0 for `run`. */
static vmscope_status parse_target(const struct arguments *arguments, pid_t *pid) {
  if (arguments->command == &run_command)
    return arguments->operand_count ? VMSCOPE_OK
                                    : error_set(VMSCOPE_INVALID, "run needs a command to profile");
  if (arguments->operand_count != 1)
    return error_set(VMSCOPE_INVALID, "attach needs the id of one process");
  char *end;
  long number = strtol(arguments->operands[0], &end, 10);
  if (*end || number <= 0 || number > INT32_MAX)
    return error_set(VMSCOPE_INVALID, "'%s' is not a process id", arguments->operands[0]);
  *pid = (pid_t)number;
  return VMSCOPE_OK;
}

static int record(const struct arguments *arguments) {
  struct buffer query = {0}, labels = {0}, folders = {0};
  struct session_options options;
  double duration = 0;
  pid_t pid = 0;
  vmscope_status status = arguments_number(arguments, "--for", 0.01, MOST_SECONDS, &duration);
  if (!status) status = parse_target(arguments, &pid);
  if (!status) status = parse_options(arguments, &query, &labels, &folders, &options);
  int outcome = SESSION_WRONG_OPTIONS;
  if (!status)
    outcome =
        pid ? session_attach(&options, pid, duration) : session_run(&options, arguments->operands);
  buffer_free(&query);
  buffer_free(&labels);
  buffer_free(&folders);
  if (outcome != SESSION_WRONG_OPTIONS) return outcome;
  return session_refuse(arguments_get(arguments, "control"))
             ? EXIT_USAGE
             : arguments_reject_with_error(arguments);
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
    .run = record};

const struct command attach_command = {
    .name = "attach",
    .operands = "PID",
    .summary = "profile a running process and its workers, then let go",
    .description =
        "Profiles the process PID and its descendants, present and future, until Ctrl-C\n"
        "or their end. To have them listen, start them with 'vmscope run --paused --listen'\n"
        "or have them call listen(). Others are sampled from outside, by perf events.",
    .flags = attach_flags,
    .run = record};
