/* What the user is told about the programs of a run that were not profiled. */
#ifndef RECORDING_COLLECTOR_MISSED_H
#define RECORDING_COLLECTOR_MISSED_H

#include "analysis/profile/builder.h"
#include "protocol/stream/launches.h"

/* Always fails, with the cause and the way out, for a command that never loaded the recorder. */
vmscope_status missed_explain_command(const struct launches *launches, const char *command);

/* Sets one note for each obstacle that a program has met. It trusts nothing in `launches`. */
vmscope_status missed_describe(const struct launches *launches, struct builder *builder);

#endif
