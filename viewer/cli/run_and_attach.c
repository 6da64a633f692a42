#include "viewer/cli/run_options.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/stream/options.h"
#include "protocol/stream/publishing.h"

#include <stdlib.h>

#define DEFAULT_PATH "profile.vmscope"
#define MOST_SECONDS 1e6

// clang-format off
#define RECORDING_FLAGS                                                                            \
  {"output", "FILE", "where to write the profile (" DEFAULT_PATH ")", 'o'},                        \
  {"force", NULL, "replace FILE even if read-only or not a profile", 0},                                  \
  {"rate", "HZ", "samples a second in each thread, 1 to 10000 (1000)", 0},                         \
  {"mode", "MODE", "cpu: sample running threads (the default)\nwall: sample waiting ones too", 0}, \
  {"trigger", "TRIGGER", "what interrupts a thread: auto, timer, perf, or\n"                         \
                         "thread, which can cut system calls short", 0},                           \
  {"budget", "PERCENT", "lower the rate as needed to cost at most this much", 0},                  \
  {"rotate", "SECONDS", "begin a new file this often; for NAME.vmscope they\n"                     \
                        "are NAME.20260131T235959Z.vmscope, by UTC time", 0},                      \
  {"keep", "N", "with --rotate, remove all but this run's last N files", 0},                       \
  {"export", "FORMAT", "also write each finished file as pprof, folded,\nhtml or callgrind", 0},   \
  {"label", "KEY=VALUE", "put this label on every sample; may be repeated", 0},                    \
  {"last", "SECONDS", "keep only the recent past, and write it at the end", 0},                    \
  {"buffer", "SIZE", "each process's buffer: 64K, 128K ... 4M (4M)", 0},                           \
  {"control", "FD", "report to a program on this socket, and finish when\nits input ends", 0}
// clang-format on

const struct flag run_flags[] = {
    RECORDING_FLAGS,
    {"paused", NULL, "leave starting and stopping to the program", 0},
    {"listen", NULL, "let 'vmscope attach' and 'vmscope view PID' in", 0},
    {"publish", "FORMATS",
     "announce generated code to other profilers:\njitdump, perfmap, vtune; see also --paused", 0},
    {"exact-lines", NULL, "have the JIT mark every line, which changes its code", 0},
    {0}};

const struct flag attach_flags[] = {
    {"for", "SECONDS", "finish after so long", 0}, RECORDING_FLAGS, {0}};

/* A query of one flag, so that it is checked, and its error worded, like any other option. */
static struct query query_of(const struct arguments *arguments, const char *dashed_name) {
  return (struct query){.count = 1,
                        .parameters = {{dashed_name, arguments_get(arguments, dashed_name + 2)}}};
}

static vmscope_status get_integer(const struct arguments *arguments, const char *dashed_name,
                                  int64_t least, int64_t most, int64_t *value) {
  struct query query = query_of(arguments, dashed_name);
  return query_integer(&query, dashed_name, least, most, value);
}

static vmscope_status get_number(const struct arguments *arguments, const char *dashed_name,
                                 double least, double most, double *value) {
  struct query query = query_of(arguments, dashed_name);
  return query_number(&query, dashed_name, least, most, value);
}

static vmscope_status check_choices(const struct arguments *arguments) {
  const char *mode = arguments_get(arguments, "mode");
  const char *trigger = arguments_get(arguments, "trigger");
  if (mode && strcmp(mode, "cpu") != 0 && strcmp(mode, "wall") != 0)
    return error_set(VMSCOPE_INVALID, "--mode must be cpu or wall, not '%s'", mode);
  return trigger ? options_parse_trigger(trigger, "--trigger", &(unsigned){0}) : VMSCOPE_OK;
}

static vmscope_status get_capacity(const char *text, size_t *capacity) {
  *capacity = ARENA_RING_SPACE;
  if (!text) return VMSCOPE_OK;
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

static vmscope_status parse_sampling(struct run_options *options,
                                     const struct arguments *arguments) {
  static const char *const passed_on[][2] = {
      {"rate", "rate"},     {"mode", "mode"}, {"trigger", "trigger"},
      {"budget", "budget"}, {"last", "last"}, {"exact-lines", "exact_lines"}};
  int64_t rate;
  double budget, last = 0;
  vmscope_status status = get_integer(arguments, "--rate", RATE_LEAST, RATE_MOST, &rate);
  if (!status) status = check_choices(arguments);
  if (!status) status = get_number(arguments, "--budget", 0.01, 100, &budget);
  if (!status) status = get_number(arguments, "--last", 0.01, MOST_SECONDS, &last);
  if (!status)
    status = get_capacity(arguments_get(arguments, "buffer"), &options->collector.ring_capacity);
  if (status) return status;

  for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
    const char *value = arguments_get(arguments, passed_on[i][0]);
    if (value) query_append(&options->start_options, passed_on[i][1], value);
  }
  options->collector.start_options = buffer_string(&options->start_options);
  options->collector.paused = arguments_get(arguments, "paused") != NULL;
  options->collector.window = (uint64_t)(last * SECOND);
  return options->start_options.failed ? error_no_memory() : VMSCOPE_OK;
}

static vmscope_status check_labels(const struct arguments *arguments) {
  for (size_t i = 0; i < arguments->flag_count; i++) {
    const struct given_flag *given = &arguments->flags[i];
    if (strcmp(given->flag->name, "label") != 0) continue;
    if (given->value[0] == '=' || !strchr(given->value, '='))
      return error_set(VMSCOPE_INVALID, "--label must be KEY=VALUE, not '%s'", given->value);
  }
  return VMSCOPE_OK;
}

static vmscope_status get_format(const struct arguments *arguments, const char *path,
                                 const struct export_format **format) {
  const char *name = arguments_get(arguments, "export");
  const struct export_format *suggested = path ? export_format_of_path(path) : NULL;
  if (suggested)
    return error_set(VMSCOPE_INVALID,
                     "-o names the profile itself; for %s, give -o NAME.vmscope --export %s",
                     suggested->name, suggested->name);
  *format = name ? export_format_named(name) : NULL;
  return name && !*format ? VMSCOPE_INVALID : VMSCOPE_OK;
}

static vmscope_status parse_destination(struct destination_options *options,
                                        const struct arguments *arguments) {
  const char *path = arguments_get(arguments, "output");
  double period = 0;
  int64_t keep = 0;
  const struct export_format *format = NULL;
  vmscope_status status = get_number(arguments, "--rotate", 1, MOST_SECONDS, &period);
  if (!status) status = get_integer(arguments, "--keep", 1, 1000000, &keep);
  if (!status) status = check_labels(arguments);
  if (!status) status = get_format(arguments, path, &format);
  if (status) return status;
  if (path && !*path) return error_set(VMSCOPE_INVALID, "the name of the output file is empty");
  if (keep && period == 0) return error_set(VMSCOPE_INVALID, "--keep needs --rotate");
  if (period > 0 && arguments_get(arguments, "last"))
    return error_set(VMSCOPE_INVALID, "give either --rotate or --last, not both");
  *options = (struct destination_options){.path = path ? path : DEFAULT_PATH,
                                          .overwrite = arguments_get(arguments, "force") != NULL,
                                          .period = (uint64_t)(period * SECOND),
                                          .keep = (size_t)keep,
                                          .format = format,
                                          .arguments = arguments};
  return VMSCOPE_OK;
}

static vmscope_status parse_recording(struct run_options *options,
                                      const struct arguments *arguments) {
  *options = (struct run_options){0};
  vmscope_status status = parse_sampling(options, arguments);
  return status ? status : parse_destination(&options->destination, arguments);
}

vmscope_status run_options_parse(struct run_options *options, const struct arguments *arguments) {
  vmscope_status status = parse_recording(options, arguments);
  options->listens = arguments_get(arguments, "listen") != NULL;
  const char *formats = arguments_get(arguments, "publish");
  if (!status && formats) status = publishing_parse(formats, &options->publishes);
  if (!status && arguments->operand_count == 0)
    status = error_set(VMSCOPE_INVALID, "run needs a command to profile");
  return status;
}

vmscope_status attach_options_parse(struct run_options *options,
                                    const struct arguments *arguments) {
  double duration = 0;
  vmscope_status status = parse_recording(options, arguments);
  if (!status) status = get_number(arguments, "--for", 0.01, MOST_SECONDS, &duration);
  if (status) return status;
  if (arguments->operand_count != 1)
    return error_set(VMSCOPE_INVALID, "attach needs the id of one process");
  char *end;
  long pid = strtol(arguments->operands[0], &end, 10);
  if (*end || pid <= 0 || pid > INT32_MAX)
    return error_set(VMSCOPE_INVALID, "'%s' is not a process id", arguments->operands[0]);
  options->pid = (pid_t)pid;
  options->duration = (uint64_t)(duration * SECOND);
  return VMSCOPE_OK;
}
