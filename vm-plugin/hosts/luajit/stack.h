/* The host's part of a stack walk, as kit/host.h describes it. */
#ifndef HOSTS_LUAJIT_STACK_H
#define HOSTS_LUAJIT_STACK_H

#include "vm-plugin/kit/host.h"

extern const struct host luajit_host;

bool stack_visit(struct walk *walk, bool is_in_library);
bool stack_recover(struct walk *walk);
void stack_finish(struct walk *walk);

#endif
