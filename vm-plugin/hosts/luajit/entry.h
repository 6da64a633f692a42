/* The ways into a Lua state, which entry/entry.c gets from vmscope_host("luajit"). `inside` is any
 * address in the library that holds the VM. Each does nothing if that is not a LuaJIT. */
#pragma once

struct lua_State;

struct luajit_entry {
  /* The loader of the module vmscope.core. Returns how many results it has pushed. */
  int (*require)(struct lua_State *L, const void *inside);
  /* Under `vmscope run`, a program has just opened the standard libraries in a new state. */
  void (*opened)(struct lua_State *L, const void *inside);
};
