/* A module for Lua, to be stripped. Each function spends its time in code of its own. */
#include <lauxlib.h>

int luaopen_m(lua_State *L);

static volatile unsigned sink;

#define WORK(name, step)                                                                           \
  __attribute__((noinline)) static int name(lua_State *L) {                                        \
    (void)L;                                                                                       \
    for (int i = 0; i < 100000; i++) sink += (step);                                               \
    return 0;                                                                                      \
  }
WORK(crunch, 1)
WORK(method, 2)
WORK(metamethod, 3)
WORK(global, 4)
WORK(nested, 5)
WORK(unlisted, 6)
WORK(helper, 7)
WORK(shared, 8)

static int calls_helper(lua_State *L) { return helper(L) + 1; }
static int jumps_to_helper(lua_State *L) { return helper(L); }

static void set_function(lua_State *L, const char *name, lua_CFunction function) {
  lua_pushcfunction(L, function);
  lua_setfield(L, -2, name);
}

static int new_object(lua_State *L) {
  lua_newuserdata(L, 1);
  luaL_newmetatable(L, "Counter");
  set_function(L, "__len", metamethod);
  lua_newtable(L);
  set_function(L, "step", method);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return 1;
}

static int new_table(lua_State *L) {
  lua_newtable(L);
  set_function(L, "unlisted", unlisted);
  return 1;
}

int luaopen_m(lua_State *L) {
  lua_register(L, "churn", global);
  lua_newtable(L);
  set_function(L, "crunch", crunch);
  set_function(L, "calls", calls_helper);
  set_function(L, "jumps", jumps_to_helper);
  set_function(L, "object", new_object);
  set_function(L, "table", new_table);
  for (int i = 0; i < 2; i++) {
    lua_pushinteger(L, i);
    lua_pushcclosure(L, shared, 1);
    lua_setfield(L, -2, i ? "right" : "left");
  }
  lua_newtable(L);
  set_function(L, "deep", nested);
  lua_setfield(L, -2, "inner");
  return 1;
}
