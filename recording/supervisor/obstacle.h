/* Why the loader would not put our recorder into a program. */
#ifndef RECORDING_SUPERVISOR_OBSTACLE_H
#define RECORDING_SUPERVISOR_OBSTACLE_H

#include "protocol/stream/launches.h"
#include "protocol/vmscope.h"

/* Fails with the cause and the way out, for a command that never loaded the recorder. */
vmscope_status obstacle_explain(const char *command, const struct launches *launches);

#endif
