#include "recording/session/fallback.h"

#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "recording/observer/observer.h"
#include "viewer/cli/terminal.h"

static uint64_t due(void *observer) { return observer_due(observer); }
static vmscope_status poll(void *observer) { return observer_poll(observer); }
static bool has_heard(void *observer) { return observer != NULL; }
static bool has_ended(void *observer) { return observer_has_ended(observer); }
static void begin_file(void *observer) { observer_begin_file(observer); }
static vmscope_status finish(void *observer) { return observer_finish(observer); }
static void destroy(void *observer) { observer_destroy(observer); }

static const struct feed feed = {due, poll, has_heard, has_ended, begin_file, finish, destroy};

static vmscope_status read_rate(const char *start_options, int64_t *rate) {
  /* What takes a recorder inside the process: the option, its value if that matters, the flag. */
  static const char *const beyond[][3] = {{"mode", "wall", "--mode wall"},
                                          {"trigger", "thread", "--trigger thread"},
                                          {"trigger", "timer", "--trigger timer"},
                                          {"budget", NULL, "--budget"},
                                          {"exact_lines", NULL, "--exact-lines"}};
  struct query query;
  vmscope_status status = query_parse(&query, start_options);
  if (!status) status = query_integer(&query, "rate", RATE_LEAST, RATE_MOST, rate);
  for (size_t i = 0; !status && i < sizeof beyond / sizeof *beyond; i++) {
    const char *value = query_get(&query, beyond[i][0]);
    if (value && (!beyond[i][1] || strcmp(value, beyond[i][1]) == 0))
      status = error_set(VMSCOPE_SYSTEM, "perf events cannot do %s", beyond[i][2]);
  }
  query_free(&query);
  return status;
}

vmscope_status fallback_begin(struct recording *recording, const struct run_options *options) {
  struct buffer advice = {0};
  buffer_add_string(&advice, vmscope_error());
  int64_t rate = RATE_DEFAULT;
  struct observer *observer = NULL;
  vmscope_status status = read_rate(options->collector.start_options, &rate);
  if (!status)
    status = observer_create(
        recording->destination.builder,
        &(struct observer_options){options->pid, (uint64_t)rate, options->collector.window},
        &observer);
  if (status) {
    error_describe("%s. Nor can it be profiled from outside: %s", buffer_string(&advice),
                   vmscope_error());
  } else {
    recording->feed = &feed;
    recording->context = observer;
    if (!recording->driver.is_there)
      terminal_say("process %d does not listen, so it is sampled from outside, by perf events",
                   options->pid);
  }
  buffer_free(&advice);
  return status;
}
