/* What the handler does with each machine frame: it looks for Julia's collector and compiler. */
#pragma once

#include "vm-plugin/kit/activities.h"

extern struct activities julia_activities;

/* A host's `visit`. */
bool julia_visit(struct walk *walk, bool is_in_library);
