/* The part of Lua's C API that we use. The recorder is loaded into programs with and without
 * LuaJIT, so it links to none of it, and looks it up in the library that holds the VM.
 * luaJIT_setmode is listed only to tell LuaJIT from other Luas. */
#ifndef HOSTS_LUAJIT_API_H
#define HOSTS_LUAJIT_API_H

#include "vm-plugin/kit/runtime.h"

typedef struct lua_State lua_State;
typedef int lua_function(lua_State *L);

enum { LUA_REGISTRY = -10000, LUA_GLOBALS = -10002 };
enum { LUA_NIL, LUA_BOOLEAN, LUA_NUMBER = 3, LUA_STRING, LUA_TABLE, LUA_FUNCTION };
#define LUA_UPVALUE(index) (LUA_GLOBALS - (index))

// clang-format off
#define LUA_API_FUNCTIONS(X) \
  X(lua_, gettop, int, (lua_State *)) \
  X(lua_, settop, void, (lua_State *, int)) \
  X(lua_, checkstack, int, (lua_State *, int)) \
  X(lua_, type, int, (lua_State *, int)) \
  X(lua_, typename, const char *, (lua_State *, int)) \
  X(lua_, toboolean, int, (lua_State *, int)) \
  X(lua_, tonumber, double, (lua_State *, int)) \
  X(lua_, tolstring, const char *, (lua_State *, int, size_t *)) \
  X(lua_, objlen, size_t, (lua_State *, int)) \
  X(lua_, topointer, const void *, (lua_State *, int)) \
  X(lua_, touserdata, void *, (lua_State *, int)) \
  X(lua_, pushnil, void, (lua_State *)) \
  X(lua_, pushboolean, void, (lua_State *, int)) \
  X(lua_, pushnumber, void, (lua_State *, double)) \
  X(lua_, pushstring, void, (lua_State *, const char *)) \
  X(lua_, pushlstring, void, (lua_State *, const char *, size_t)) \
  X(lua_, pushcclosure, void, (lua_State *, lua_function *, int)) \
  X(lua_, pushvalue, void, (lua_State *, int)) \
  X(lua_, createtable, void, (lua_State *, int, int)) \
  X(lua_, newuserdata, void *, (lua_State *, size_t)) \
  X(lua_, getfield, void, (lua_State *, int, const char *)) \
  X(lua_, setfield, void, (lua_State *, int, const char *)) \
  X(lua_, rawgeti, void, (lua_State *, int, int)) \
  X(lua_, rawseti, void, (lua_State *, int, int)) \
  X(lua_, setmetatable, int, (lua_State *, int)) \
  X(lua_, call, void, (lua_State *, int, int)) \
  X(lua_, cpcall, int, (lua_State *, lua_function *, void *)) \
  X(lua_, error, int, (lua_State *)) \
  X(lua_, close, void, (lua_State *)) \
  X(luaL_, newstate, lua_State *, (void)) \
  X(luaL_, openlibs, void, (lua_State *)) \
  X(luaL_, loadbuffer, int, (lua_State *, const char *, size_t, const char *)) \
  X(luaJIT_, setmode, int, (lua_State *, int, int))
// clang-format on

extern struct lua_api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares
#define DECLARE(prefix, name, result, parameters) result(*name) parameters;
  LUA_API_FUNCTIONS(DECLARE)
#undef DECLARE
  /* NULL in a build without LuaJIT's own profiler. */
  void (*profile_start)(lua_State *, const char *, void (*)(void *, lua_State *, int, int), void *);
  void (*profile_stop)(lua_State *);
  struct runtime_library library; /* that holds the VM, perhaps the program; zeros until found */
} lua;

/* Finds the API in the library that holds the address `inside`, and keeps that library loaded.
 * Fails if it is not LuaJIT, exports no API, or is a second copy of it. */
bool api_find(const void *inside);

/* Pushes the function that `source` compiles to, or raises the error. */
void api_load(lua_State *L, const char *source, const char *name);

/* Sets a field of the table on top. */
void api_set_number(lua_State *L, const char *field, double value);
void api_set_string(lua_State *L, const char *field, const char *value);
void api_set_function(lua_State *L, const char *field, lua_function *function, int upvalues);

#endif
