/* What the handler does with each machine frame: it looks for .NET's compiler, for code
 * that a fault has stopped, and for stubs that are not announced. */
#pragma once

#include "vm-plugin/kit/activities.h"

extern struct activities dotnet_activities;
extern _Atomic bool dotnet_is_entered;

/* A host's `visit`. */
bool dotnet_visit(struct walk *walk, bool is_in_library);
