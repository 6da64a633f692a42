/* What `run` and `attach` print last, on stderr: what was written, its notes, and what to try next.
 */
#ifndef VIEWER_CLI_SUMMARY_H
#define VIEWER_CLI_SUMMARY_H

#include "recording/session/session.h"

void summary_say(const struct session_summary *summary);

#endif
