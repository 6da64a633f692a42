/* The library that LuaJIT loads as vmscope.core, and that `vmscope run` preloads. It has only the
 * symbols that must be found by name; the host itself is in the recorder. */
#include "vm-plugin/hosts/luajit/entry.h"

#include "protocol/vmscope.h"

#include <dlfcn.h>
#include <link.h>

#pragma GCC visibility push(default)
int luaopen_vmscope_core(struct lua_State *L);
void luaL_openlibs(struct lua_State *L);
#pragma GCC visibility pop

typedef void open_function(struct lua_State *L);

static const struct luajit_entry *entry(void) { return vmscope_host("luajit"); }

/* The interpreter calls this, so the return address shows which library holds the VM. */
int luaopen_vmscope_core(struct lua_State *L) {
  return entry()->require(L, __builtin_return_address(0));
}

/* Searches a library and those that it needs. */
static open_function *find_from(const char *path) {
  void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library) return NULL;
  void *found = dlsym(library, "luaL_openlibs");
  dlclose(library);
  Dl_info ours, theirs;
  if (!found || !dladdr(found, &theirs) || !dladdr((void *)entry, &ours)) return NULL;
  return theirs.dli_fbase == ours.dli_fbase ? NULL : (open_function *)found;
}

/* The function that the caller would have got without us. It may be any Lua's, and in a plugin that
 * the global scope does not have. */
static open_function *find_real(void *caller) {
  struct dl_find_object object;
  open_function *real = NULL;
  if (_dl_find_object(caller, &object) == 0) real = find_from(object.dlfo_link_map->l_name);
  if (!real) real = (open_function *)dlsym(RTLD_NEXT, "luaL_openlibs");
  /* After a tail call the return address is not the caller's. */
  for (const struct link_map *map = _r_debug.r_map; map && !real; map = map->l_next)
    real = find_from(map->l_name);
  dlerror();
  return real;
}

void luaL_openlibs(struct lua_State *L) {
  open_function *real = find_real(__builtin_return_address(0));
  if (!real) return;
  real(L);
  entry()->opened(L, (const void *)real);
}
