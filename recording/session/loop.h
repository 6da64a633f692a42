/* What `run` and `attach` share: moving samples from a feed into the destination, and saying how
 * that ended, to the user or to a driver. */
#ifndef RECORDING_SESSION_LOOP_H
#define RECORDING_SESSION_LOOP_H

#include "recording/session/destination.h"
#include "recording/session/driver.h"

/* Whatever fills the destination's builder. Each is as the collector's function of that name. */
struct feed {
  uint64_t (*due)(void *context);
  vmscope_status (*poll)(void *context);
  bool (*has_heard)(void *context);
  bool (*has_ended)(void *context); /* its processes have gone; only `attach` asks */
  void (*begin_file)(void *context);
  vmscope_status (*finish)(void *context); /* fails if it has nothing to write */
  void (*destroy)(void *context);
};

/* Start from {0}, with driver_open. */
struct recording {
  struct driver driver;
  struct destination destination;
  const struct feed *feed; /* NULL before the recording begins and once it has ended */
  void *context;
};

/* When recording_collect is next due, or `deadline` if that is sooner. */
uint64_t recording_due(const struct recording *recording, uint64_t deadline);

/* Polls the feed and begins the next file, if it is time to. Returns false if that failed: it has
 * then said so, and closed the recording. */
bool recording_collect(struct recording *recording);

/* Finishes the file, says how it went and closes the recording. Returns whether it went well.
 * `expected_cpu` is as for summary_say. */
bool recording_finish(struct recording *recording, double expected_cpu);

/* Say why a recording could not begin, and return the exit status: after a wrong command line, and
 * after any other failure. */
int recording_reject(struct recording *recording, const struct arguments *arguments);
int recording_fail(struct recording *recording, vmscope_status status);

/* May be called again. */
void recording_close(struct recording *recording);

/* A collector and an attachment watch each process through descriptors. */
void recording_allow_many_descriptors(void);

#endif
