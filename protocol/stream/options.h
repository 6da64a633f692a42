/* The options of `start`. docs/protocol.md describes them. */
#ifndef PROTOCOL_STREAM_OPTIONS_H
#define PROTOCOL_STREAM_OPTIONS_H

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

#define OPTIONS_DEFAULT                                                                            \
  ((struct options){.rate = RATE_DEFAULT, .triggers = TRIGGER_TIMER | TRIGGER_PERF})

/* `option` is what the error calls it. */
vmscope_status options_parse_trigger(const char *name, const char *option, unsigned *triggers);

/* Puts the query `text` over `options`. */
vmscope_status options_apply(struct options *options, const char *text, bool is_from_outside);

#endif
