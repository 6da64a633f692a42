/* What `attach` does with a process that does not listen: it watches it through perf events. */
#ifndef RECORDING_SESSION_FALLBACK_H
#define RECORDING_SESSION_FALLBACK_H

#include "recording/session/loop.h"
#include "viewer/cli/run_options.h"

/* Gives a feed to a recording whose destination is open. vmscope_error must be saying that the
 * process does not listen, and a failure adds to that. */
vmscope_status fallback_begin(struct recording *recording, const struct run_options *options);

#endif
