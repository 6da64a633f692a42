/* The file that a recording goes to, or with rotation the series of them.
 *
 * A series for NAME.vmscope is NAME.TIME.vmscope, where TIME is when the file began, in UTC:
 * 20260131T235959Z. So the names sort by time, and a later run leaves an earlier one's alone. */
#ifndef VIEWER_CLI_OUTPUT_H
#define VIEWER_CLI_OUTPUT_H

#include "protocol/profile/builder.h"

#include <time.h>

struct output_options {
  const char *path;
  bool overwrite;  /* also a file that is not a profile */
  uint64_t period; /* nanoseconds to a file; 0 for a single file */
  size_t keep;     /* the most files of the series to keep, the present one included; 0 for all */
};

/* Start from {0}. */
struct output {
  struct output_options options;
  struct builder *builder;
  struct buffer path;     /* of the present file */
  struct buffer finished; /* the earlier files that we may yet remove, oldest first */
  time_t stamp;           /* in the present file's name */
  uint64_t due;           /* when the next file begins, by clock_now; UINT64_MAX for never */
};

/* Call output_close whatever the outcome. */
vmscope_status output_open(struct output *output, const struct output_options *options);

/* Goes on in the next file, and removes the oldest that we wrote if there are too many. */
vmscope_status output_rotate(struct output *output);

/* Appends the words by which a shell names the file, or the whole series. */
void output_add_words(const struct output *output, struct buffer *words);

void output_close(struct output *output);

#endif
