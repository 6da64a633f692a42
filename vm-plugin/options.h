/* The options of `start`. docs/protocol.md describes them. */
#ifndef VM_PLUGIN_OPTIONS_H
#define VM_PLUGIN_OPTIONS_H

#include "protocol/stream/records.h"

struct options {
  int64_t rate;
  enum mode mode;
  unsigned triggers; /* the enum trigger bits of those that may be used */
  double budget;     /* a percentage, or 0 for none */
  double last;       /* seconds, or 0 for all */
  int64_t exact_lines;
  int64_t fresh;
  int64_t attached; /* another process started this sampling: hosts keep to what is cheap */
};

/* The defaults, with those of `vmscope run` over them, with `text` over those. */
vmscope_status options_parse(struct options *options, const char *text);

#endif
