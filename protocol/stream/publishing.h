/* The formats in which a process can announce its generated code to other profilers. */
#ifndef PROTOCOL_STREAM_PUBLISHING_H
#define PROTOCOL_STREAM_PUBLISHING_H

#include "protocol/vmscope.h"

enum publish_format { PUBLISH_JITDUMP, PUBLISH_PERF_MAP, PUBLISH_VTUNE, PUBLISH_FORMAT_COUNT };

/* Where VTune names its collector library, in the programs that it starts. */
#define VTUNE_VARIABLE "INTEL_JIT_PROFILER64"

const char *publishing_name(enum publish_format format);

/* Turns a list such as "jitdump,perfmap", which may be empty, into a bit for each format. Fails for
 * a format that is unknown, or that nothing in this environment would receive. */
vmscope_status publishing_parse(const char *list, uint32_t *formats);

#endif
