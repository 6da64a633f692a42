/* Has Julia's LLVM write a jitdump, to a temporary file of ours.
 *
 * Both take their switches from the environment. Only they are given the values, so the program and
 * its children see none. LLVM would make folders under the home folder, and end the program at its
 * exit if a write had failed, so its calls for these are replaced too. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* Tells the user what was added, or why nothing was. */
void jitdump_ask_julia(const struct runtime_library *runtime,
                       const struct runtime_library *code_generator,
                       const struct runtime_library *llvm);
