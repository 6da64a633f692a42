/* What the handler does with each machine frame: see activities.h and builtins.h. */
#pragma once

#include "vm-plugin/kit/frames.h"

/* A host's `visit`. */
bool node_visit(struct walk *walk, bool is_in_library);
