#include "recording/session/loop.h"

#include "protocol/base/clock.h"
#include "viewer/cli/summary.h"
#include "viewer/cli/terminal.h"

#include <stdlib.h>
#include <sys/resource.h>

uint64_t recording_due(const struct recording *recording, uint64_t deadline) {
  uint64_t due = recording->feed ? recording->feed->due(recording->context) : UINT64_MAX;
  return due < deadline ? due : deadline;
}

static vmscope_status advance(struct recording *recording, bool is_ending) {
  if (!recording->feed->has_heard(recording->context)) return VMSCOPE_OK;
  bool has_rotated;
  vmscope_status status = destination_advance(&recording->destination, is_ending, &has_rotated);
  if (has_rotated) recording->feed->begin_file(recording->context);
  return status;
}

bool recording_collect(struct recording *recording) {
  const struct feed *feed = recording->feed;
  if (!feed || clock_now() < feed->due(recording->context)) return true;
  vmscope_status status = feed->poll(recording->context);
  if (!status) status = advance(recording, false);
  if (!status) return true;
  if (!driver_say_failed(&recording->driver))
    terminal_say("%s. Recording has stopped; the program goes on.", vmscope_error());
  recording_close(recording);
  return false;
}

bool recording_finish(struct recording *recording, double expected_cpu) {
  if (!recording->feed) return false;
  vmscope_status status = advance(recording, true);
  if (!status) status = recording->feed->finish(recording->context);
  if (status) destination_explain_failure(&recording->destination);
  if (!status) status = destination_finish(&recording->destination);
  if (status)
    recording_fail(recording, status);
  else if (!recording->driver.is_there)
    summary_say(&recording->destination, expected_cpu);
  recording_close(recording);
  driver_say_finished(&recording->driver);
  return !status;
}

int recording_reject(struct recording *recording, const struct arguments *arguments) {
  return driver_say_failed(&recording->driver) ? EXIT_USAGE
                                               : arguments_reject(arguments, "%s", vmscope_error());
}

int recording_fail(struct recording *recording, vmscope_status status) {
  if (!driver_say_failed(&recording->driver)) return command_outcome(status);
  return status == VMSCOPE_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

void recording_close(struct recording *recording) {
  if (recording->feed) recording->feed->destroy(recording->context);
  recording->feed = NULL;
  destination_close(&recording->destination);
}

void recording_allow_many_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
