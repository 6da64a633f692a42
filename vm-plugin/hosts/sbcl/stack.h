/* Walks Lisp frames. These are the host's three functions for the signal handler. */
#pragma once

#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/host.h"

extern const struct host sbcl_host;

bool lisp_stack_visit(struct walk *walk, bool is_in_library);
bool lisp_stack_recover(struct walk *walk);
void lisp_stack_finish(struct walk *walk);
