/* What the handler does with each machine frame: it looks for Julia's collector and compiler, and
 * for the first function of a task, whose unwind entry does not say that nothing called it. */
#pragma once

#include "vm-plugin/kit/activities.h"
#include "vm-plugin/kit/host.h"

extern const struct host julia_host;
extern struct activities julia_activities;
extern _Atomic uint64_t julia_task_start, julia_task_end; /* of that function */

/* A host's `visit` and `finish`. */
bool julia_visit(struct walk *walk, bool is_in_library);
void julia_finish(struct walk *walk);
