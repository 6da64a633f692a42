/* Writes a profile in another tool's format. docs/export.md says what each format holds. */
#ifndef ANALYSIS_EXPORT_EXPORT_H
#define ANALYSIS_EXPORT_EXPORT_H

#include "protocol/vmscope.h"

#include <stdbool.h>

struct export_format {
  const char *name;
  const char *extension; /* the usual one, with its dot */
  const char *companion; /* what a second file adds to the first one's name; NULL if it has none */
  bool is_text;          /* fit for a terminal */
  bool is_private; /* holds source or code, as a profile does, so only its owner may read it */
};

/* The format of this name; else NULL, with an error that lists the formats. */
const struct export_format *export_format_named(const char *name);

/* The format that a file's name suggests, or NULL. */
const struct export_format *export_format_of_path(const char *path);

struct export_target {
  const char *path; /* with a descriptor, only for messages */
  int descriptor;   /* a stream to write to instead of the path, or -1 */
  /* May be NULL. Called often, with a static string and how much of that step is done, 0 to 1. */
  void (*progress)(void *context, const char *step, double done);
  void *context;
};

/* `query` is a format's name, with `machinery` and the views' filters after "?". A file appears
 * whole or not at all, and replaces any but a profile. The rows have the `path` and `bytes` of each
 * file, and notes. */
vmscope_status export_write(int64_t profile, const char *query, const struct export_target *target,
                            vmscope_rows **rows);

#endif
