#include "vm-plugin/hosts/luajit/api.h"

#include "vm-plugin/kit/host.h"

#include <dlfcn.h>

struct lua_api lua;

static void *find_in(void *handle, const struct lua_api *api, const char *name, bool *is_missing) {
  void *symbol = dlsym(handle, name);
  if ((uintptr_t)symbol >= api->library.start && (uintptr_t)symbol < api->library.end)
    return symbol;
  dlerror();
  *is_missing = true;
  return NULL;
}

bool api_find(const void *inside) {
  struct lua_api api = {0};
  if (!runtime_at((uintptr_t)inside, &api.library)) return false;
  lock(LOCK_HOSTS);
  uint64_t known = lua.library.start;
  unlock(LOCK_HOSTS);
  if (known) return known == api.library.start;

  const char *path = api.library.path;
  void *handle = dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return false;
  bool is_missing = false, has_no_profiler = false;
#define FIND(prefix, name, result, parameters)                                                     \
  api.name = find_in(handle, &api, #prefix #name, &is_missing);
  LUA_API_FUNCTIONS(FIND)
#undef FIND
  api.profile_start = find_in(handle, &api, "luaJIT_profile_start", &has_no_profiler);
  api.profile_stop = find_in(handle, &api, "luaJIT_profile_stop", &has_no_profiler);
  if (is_missing) {
    dlclose(handle);
    return false;
  }
  lock(LOCK_HOSTS); /* only now: the loader may be running a constructor that wants it */
  if (!lua.library.start) lua = api;
  unlock(LOCK_HOSTS);
  return lua.library.start == api.library.start;
}

void api_load(lua_State *L, const char *source, const char *name) {
  if (lua.loadbuffer(L, source, strlen(source), name) != 0) lua.error(L);
}

void api_set_number(lua_State *L, const char *field, double value) {
  lua.pushnumber(L, value);
  lua.setfield(L, -2, field);
}

void api_set_string(lua_State *L, const char *field, const char *value) {
  lua.pushstring(L, value);
  lua.setfield(L, -2, field);
}

void api_set_function(lua_State *L, const char *field, lua_function *function, int upvalues) {
  lua.pushcclosure(L, function, upvalues);
  lua.setfield(L, -2, field);
}
