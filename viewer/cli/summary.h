/* The last words of a recording, on stderr: what was written, its notes, and what to try next. */
#ifndef VIEWER_CLI_SUMMARY_H
#define VIEWER_CLI_SUMMARY_H

#include "recording/session/destination.h"

/* The destination's builder must have finished. `expected_cpu` is the seconds of CPU time that the
 * file should account for, or 0 if that is not known. */
void summary_say(const struct destination *destination, double expected_cpu);

#endif
