/* The file that a recording goes to, or with rotation the series of them.
 *
 * A series for NAME.vmscope is NAME.TIME.vmscope, where TIME is when the file began, in UTC:
 * 20260131T235959Z. So the names sort by time, and a later run leaves an earlier one's alone. */
#ifndef RECORDING_SESSION_DESTINATION_H
#define RECORDING_SESSION_DESTINATION_H

#include "analysis/export/export.h"
#include "analysis/profile/builder.h"
#include "viewer/cli/command.h"

#include <time.h>

struct destination_options {
  const char *path;
  bool overwrite;  /* also a file that is not a profile */
  uint64_t period; /* nanoseconds to a file; 0 for a single file */
  size_t keep;     /* the most files of the series to keep, the present one included; 0 for all */
  const struct export_format *format; /* of a copy beside each finished file; may be NULL */
  const struct arguments *arguments;  /* for their labels, each of which has an "=" */
};

/* Start from {0}. */
struct destination {
  struct destination_options options;
  struct builder *builder;
  struct buffer path;     /* of the present file */
  struct buffer finished; /* the earlier files that we may yet remove, oldest first */
  time_t stamp;           /* in the present file's name */
  uint64_t due;           /* when the next file begins, by clock_now; UINT64_MAX for never */
  int series_claim;       /* on the pattern of its names, or -1 */
  bool has_failed;        /* samples are being lost, since the present file cannot be written */
  struct buffer trouble;  /* the error that the user was told of, until a new file is written */
  uint64_t patience;      /* how long after the next failure to try a new file */
};

/* Call destination_close whatever the outcome. */
vmscope_status destination_open(struct destination *destination,
                                const struct destination_options *options);

/* Call it after each poll of the feed, and with `is_ending` before finishing that. In a series, it
 * goes on in the next file if that is due, and removes the oldest that we wrote if there are too
 * many. A file that cannot be written is no failure: it says so, soon tries a new one, and then
 * says what was lost. */
vmscope_status destination_advance(struct destination *destination, bool is_ending,
                                   bool *has_rotated);

/* After the feed failed to finish: adds what was lost to the error, if the file was the cause. */
void destination_explain_failure(struct destination *destination);

/* Exports the present file, which the feed has finished, if that was asked for. */
vmscope_status destination_finish(struct destination *destination);

/* Appends the words by which a shell names the file, or the whole series. */
void destination_add_words(const struct destination *destination, struct buffer *words);

void destination_close(struct destination *destination);

#endif
