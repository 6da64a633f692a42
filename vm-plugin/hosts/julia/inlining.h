/* A jitdump has only the innermost line of each instruction, which in Julia is mostly one of an
 * inlined operator. This asks Julia for the rest, by the function that its own backtraces use. That
 * may be called on a thread which is not Julia's. */
#pragma once

#include "vm-plugin/kit/code_map_reader.h"

/* For `preload`. `runtime` is the path of libjulia-internal. */
void inlining_begin(const char *runtime);

/* For code_map_set_amender. */
void inlining_amend(struct load *load);
