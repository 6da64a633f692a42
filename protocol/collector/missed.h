/* What the user is told about the programs of a run that were not profiled. */
#ifndef PROTOCOL_COLLECTOR_MISSED_H
#define PROTOCOL_COLLECTOR_MISSED_H

#include "protocol/profile/builder.h"
#include "protocol/stream/launches.h"

/* The cause and the way out, to follow the word "it". */
const char *missed_explain(enum obstacle obstacle);

/* Sets one note for each obstacle that a program has met. It trusts nothing in `launches`. */
vmscope_status missed_describe(const struct launches *launches, struct builder *builder);

#endif
