/* The host's part in a walk; stack/host.h says when each is called. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"

extern const struct host cpython_host;

bool cpython_stack_visit(struct walk *walk, bool is_in_library);
bool cpython_stack_recover(struct walk *walk);
void cpython_stack_finish(struct walk *walk);
