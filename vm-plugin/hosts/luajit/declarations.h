/* The names that functions were declared with. LuaJIT keeps none, but the bytecode that makes a
 * closure goes on to store it: in a local, a global, an upvalue or a field. */
#ifndef HOSTS_LUAJIT_DECLARATIONS_H
#define HOSTS_LUAJIT_DECLARATIONS_H

#include "vm-plugin/hosts/luajit/frames.h"

/* Calls `visit` for every function within `outer`, at any depth, with a name such as "M.parse" or
 * "Point:move", or "" if it has none. Reads the VM's memory directly. */
void declarations_each(const struct vm_function *outer,
                       void (*visit)(void *context, const struct vm_function *function,
                                     const char *name),
                       void *context);

#endif
