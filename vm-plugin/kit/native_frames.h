/* Recognising a library on the stack by its file, for one that exports nothing to know it by or
 * that may have been loaded only now. Safe in the signal handler. */
#pragma once

#include "vm-plugin/kit/frames.h"

/* Whether a FRAME_ADDRESS is in a library whose file's name begins with `prefix`. */
bool frame_is_in_library(const struct frame *frame, const char *prefix);
