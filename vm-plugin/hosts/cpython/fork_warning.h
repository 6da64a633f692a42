/* From 3.12 on, os.fork warns if the process has several threads, and would count ours. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* Has it warn only if the program has several of its own. */
void cpython_hide_our_threads(const struct runtime_library *library);
