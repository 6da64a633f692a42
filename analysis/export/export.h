/* The formats of the primitive `export`. docs/export.md says what each format holds. */
#pragma once

#include <stdbool.h>

struct export_job;

struct export_format {
  const char *name;
  void (*write)(struct export_job *export);
  const char *extension;       /* the usual one, with its dot */
  const char *other_extension; /* or NULL */
  const char *companion; /* what a second file adds to the first one's name; NULL if it has none */
  bool is_text;          /* fit for a terminal */
  bool is_private; /* holds source or code, as a profile does, so only its owner may read it */
};

/* The format of this name; else NULL, with an error that lists the formats. */
const struct export_format *export_format_named(const char *name);

/* The format that a file's name suggests, or NULL. */
const struct export_format *export_format_of_path(const char *path);
