/* The options of `start`, and the formats of `publish`. docs/protocol.md describes them. */
#pragma once

#include "protocol/stream/records.h"

struct options {
  int64_t rate;
  enum mode mode;
  unsigned triggers;  /* the enum trigger bits of those that may be used */
  bool may_interrupt; /* system calls: the trigger thread was asked for */
  double budget;      /* a percentage, or 0 for none */
  double last;        /* seconds, or 0 for all */
  int64_t exact_lines;
  int64_t fresh;
  int64_t attached; /* another process started this sampling: hosts keep to what is cheap */
};

#define OPTIONS_DEFAULT                                                                            \
  ((struct options){.rate = RATE_DEFAULT, .triggers = TRIGGER_TIMER | TRIGGER_PERF})

/* Puts the query `text` over `options`. Its `source_path` is left to source_path_parse. */
vmscope_status options_apply(struct options *options, const char *text, bool is_from_outside);

/* Fails, with the cause and the way out, if this kernel has no trigger that they allow. */
vmscope_status options_check_kernel(const struct options *options);

/* The formats in which a process can announce its generated code to other profilers. */
enum publish_format { PUBLISH_JITDUMP, PUBLISH_PERF_MAP, PUBLISH_VTUNE, PUBLISH_FORMAT_COUNT };

/* Where VTune names its collector library, in the programs that it starts. */
#define VTUNE_VARIABLE "INTEL_JIT_PROFILER64"

const char *publishing_name(enum publish_format format);

/* Turns a list such as "jitdump,perfmap", which may be empty, into a bit for each format. Fails for
 * a format that is unknown, or that nothing in this environment would receive. */
vmscope_status publishing_parse(const char *list, uint32_t *formats);
