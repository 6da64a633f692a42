/* The file that a recording goes to, or with rotation the series of them.
 *
 * A series for NAME.vmscope is NAME.TIME.vmscope, where TIME is when the file began, in UTC:
 * 20260131T235959Z. So the names sort by time, and a later run leaves an earlier one's alone. */
#pragma once

#include "analysis/export/export.h"
#include "analysis/profile/builder.h"
#include "recording/session/session.h"

#include <time.h>

/* Start from {0}. */
struct destination {
  const struct session_options *options;
  const struct export_format *format; /* of a copy beside each finished file; may be NULL */
  uint64_t period;                    /* nanoseconds to a file; 0 for a single file */
  struct builder *builder;
  struct downloads *downloads; /* for --debuginfod, or NULL */
  uint64_t waiting_since;      /* for those, at the end; by clock_now */
  bool has_told_of_waiting;
  struct buffer path;     /* of the present file */
  struct buffer finished; /* the earlier files that we may yet remove, oldest first */
  time_t stamp;           /* in the present file's name */
  uint64_t due;           /* when the next file of a series begins, by clock_now */
  int series_claim;       /* on the pattern of its names, or -1 */
  bool has_failed;        /* samples are being lost, since the present file cannot be written */
  struct buffer reported_error; /* what the user was told, until a new file is written */
  uint64_t retry_delay;         /* how long after the next failure to try a new file */
};

/* `options` must outlive it, and name an output. Call destination_close whatever the outcome. */
vmscope_status destination_open(struct destination *destination,
                                const struct session_options *options,
                                const struct export_format *format);

/* Call it after each poll of the source, and with `is_ending` before finishing that. In a series,
 * it goes on in the next file if that is due, and removes the oldest that we wrote if there are too
 * many. A file that cannot be written is no failure: it says so, soon tries a new one, and then
 * says what was lost. */
vmscope_status destination_advance(struct destination *destination, bool is_ending,
                                   bool *has_rotated);

/* `status` is the outcome of finishing the source. After success, exports the present file if that
 * was asked for. After a failure to write the file, adds what was lost to the error. */
vmscope_status destination_finish(struct destination *destination, vmscope_status status);

/* Calls the options' `summarize`. */
void destination_summarize(const struct destination *destination, double expected_cpu);

void destination_close(struct destination *destination);
