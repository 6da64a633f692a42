/* What run.c and attach.c share: moving samples into the destination, and reporting how that ended.
 *
 * They open the destination and create the sources. Then they sleep until loop_due and call
 * loop_collect, over and over. To end, they call loop_advance with `is_ending`, finish their
 * source, and pass the outcome to loop_finish. */
#ifndef RECORDING_SESSION_LOOP_H
#define RECORDING_SESSION_LOOP_H

#include "recording/collector/collector.h"
#include "recording/observer/observer.h"
#include "recording/remote/attachment.h"
#include "recording/session/destination.h"
#include "recording/session/driver.h"

struct session {
  struct session_options options;
  struct collector_options collector_options;
  const struct export_format *format; /* of --export, or NULL */
  uint32_t publishes;                 /* as from publishing_parse */
  /* options.say, for what only a person needs: it does nothing under a driver. */
  void (*hint)(const char *format, ...) __attribute__((format(printf, 1, 2)));
  struct driver driver;
  struct destination destination;

  /* The sources of samples: a collector, for `attach` with an attachment; or else an observer. All
   * are NULL before the recording begins and once it has ended. */
  struct collector *collector;
  struct attachment *attachment;
  struct observer *observer;
};

/* When loop_collect is next due, or `deadline` if that is sooner. */
uint64_t loop_due(const struct session *session, uint64_t deadline);

/* Polls the sources and begins the next file, if it is time to. Returns false if that failed: it
 * has then said so, and called loop_close. */
bool loop_collect(struct session *session);

/* As destination_advance, once a process has reported. */
vmscope_status loop_advance(struct session *session, bool is_ending);

/* Exports the finished file, says how it all went and calls loop_close. Returns whether it went
 * well. */
bool loop_finish(struct session *session, vmscope_status status, double expected_cpu);

/* Tells the driver, or else the user, why `status` is a failure. Returns the exit status. */
int loop_fail(struct session *session, vmscope_status status);

/* Destroys the sources, and with loop_close the destination too. Both may be called again. */
void loop_close_sources(struct session *session);
void loop_close(struct session *session);

/* Raises the limit on open files, since each source needs descriptors for each process. */
void loop_allow_many_descriptors(void);

#endif
