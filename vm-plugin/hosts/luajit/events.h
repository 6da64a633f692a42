/* Our handlers of the VM's events. They make no Lua objects, so they never run the collector.
 *
 * Each is a C closure whose first upvalue is its state's handle. The two that report traces have
 * jit.util.traceexitstub as their second. */
#ifndef HOSTS_LUAJIT_EVENTS_H
#define HOSTS_LUAJIT_EVENTS_H

#include "vm-plugin/hosts/luajit/api.h"

int events_on_trace(lua_State *L);
int events_on_record(lua_State *L);
int events_on_parse(lua_State *L);

/* Not a handler: reports the traces that were compiled before the state was entered. */
int events_catch_up(lua_State *L);

#endif
