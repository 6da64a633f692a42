#include "recording/session/loop.h"

#include "protocol/base/clock.h"

#include <stdlib.h>
#include <sys/resource.h>

enum { EXIT_USAGE = 2 };

static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

uint64_t loop_due(const struct session *session, uint64_t deadline) {
  if (session->collector) deadline = earlier(deadline, collector_due(session->collector));
  if (session->attachment) deadline = earlier(deadline, attachment_due(session->attachment));
  return session->observer ? earlier(deadline, observer_due(session->observer)) : deadline;
}

/* One of the sources must be due. */
static vmscope_status poll_sources(struct session *session) {
  if (session->observer) return observer_poll(session->observer);
  if (session->attachment && clock_now() >= attachment_due(session->attachment))
    attachment_poll(session->attachment);
  return clock_now() >= collector_due(session->collector) ? collector_poll(session->collector)
                                                          : VMSCOPE_OK;
}

vmscope_status loop_advance(struct session *session, bool is_ending) {
  if (session->collector && !collector_has_heard(session->collector)) return VMSCOPE_OK;
  bool has_rotated;
  vmscope_status status = destination_advance(&session->destination, is_ending, &has_rotated);
  if (has_rotated && session->collector) collector_begin_file(session->collector);
  if (has_rotated && session->observer) observer_begin_file(session->observer);
  return status;
}

bool loop_collect(struct session *session) {
  if (clock_now() < loop_due(session, UINT64_MAX)) return true;
  vmscope_status status = poll_sources(session);
  if (!status) status = loop_advance(session, false);
  if (!status) return true;
  if (!driver_say_failed(&session->driver))
    session->options.say("%s. Recording has stopped; the program goes on.", vmscope_error());
  loop_close(session);
  return false;
}

bool loop_finish(struct session *session, vmscope_status status, double expected_cpu) {
  status = destination_finish(&session->destination, status);
  if (status)
    loop_fail(session, status);
  else if (!session->driver.is_there)
    destination_summarize(&session->destination, expected_cpu);
  loop_close(session);
  driver_say_finished(&session->driver);
  return !status;
}

int loop_fail(struct session *session, vmscope_status status) {
  if (!driver_say_failed(&session->driver)) session->options.say("%s", vmscope_error());
  return status == VMSCOPE_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

void loop_close_sources(struct session *session) {
  collector_destroy(session->collector);
  attachment_destroy(session->attachment);
  observer_destroy(session->observer);
  session->collector = NULL;
  session->attachment = NULL;
  session->observer = NULL;
}

void loop_close(struct session *session) {
  loop_close_sources(session);
  destination_close(&session->destination);
}

void loop_allow_many_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
