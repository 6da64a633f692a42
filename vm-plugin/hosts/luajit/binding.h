/* vmscope.core.call(name, ...): any primitive, from Lua.
 *
 * It returns the result, or true if there is none. Rows become a list of tables from column names
 * to values, with the fields `title`, `notes` and `columns`. On failure it returns nil, the message
 * and the name of the status. */
#ifndef HOSTS_LUAJIT_BINDING_H
#define HOSTS_LUAJIT_BINDING_H

#include "vm-plugin/hosts/luajit/api.h"

/* A C closure whose first upvalue is its state's handle. */
int binding_call(lua_State *L);

#endif
