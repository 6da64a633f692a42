/* The flags of `run` and `attach`, checked before anything is started or written. */
#ifndef VIEWER_CLI_RUN_OPTIONS_H
#define VIEWER_CLI_RUN_OPTIONS_H

#include "recording/collector/collector.h"
#include "recording/session/destination.h"
#include "viewer/cli/command.h"

extern const struct flag run_flags[], attach_flags[];

struct run_options {
  struct destination_options destination;
  struct collector_options collector;
  struct buffer start_options; /* holds the collector's; the caller frees it whatever the outcome */
  bool listens;                /* run */
  uint32_t publishes;          /* run: as from publishing_parse */
  pid_t pid;                   /* attach */
  uint64_t duration;           /* attach: nanoseconds, or 0 for no limit */
};

vmscope_status run_options_parse(struct run_options *options, const struct arguments *arguments);
vmscope_status attach_options_parse(struct run_options *options, const struct arguments *arguments);

#endif
