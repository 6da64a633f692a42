/* Adds Python frames to a sample. These run in the signal handler; kit/host.h has their contracts.
 */
#ifndef HOSTS_PYPY_STACK_H
#define HOSTS_PYPY_STACK_H

#include "vm-plugin/kit/host.h"

extern const struct host pypy_host;

bool pypy_stack_visit(struct walk *walk, bool is_in_library);
bool pypy_stack_recover(struct walk *walk);
void pypy_stack_finish(struct walk *walk);

#endif
