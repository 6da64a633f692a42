/* What the handler does with each machine frame: it looks for .NET's compiler. */
#pragma once

#include "vm-plugin/kit/activities.h"

extern struct activities dotnet_activities;

/* A host's `visit`. */
bool dotnet_visit(struct walk *walk, bool is_in_library);
