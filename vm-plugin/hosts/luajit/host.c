/* The LuaJIT host: gets into the program's Lua states, or says why it could not. */
#include "protocol/base/clock.h"
#include "vm-plugin/hosts/luajit/c_functions.h"
#include "vm-plugin/hosts/luajit/entry.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/hosts/luajit/redirect.h"

#include <errno.h>

#define NOT_ENTERED "luajit not entered"
#define SEARCH_AFTER (100 * MILLISECOND) /* of CPU time */

static _Atomic bool has_searched, has_note;

static bool prepare(const void *inside) {
  if (!api_find(inside)) return false;
  host_work_begin();
  lock(LOCK_HOSTS);
  layout_probe();
  unlock(LOCK_HOSTS);
  host_work_end();
  if (atomic_exchange(&has_note, false)) report_note(NOT_ENTERED, "");
  return true;
}

static int require_core(lua_State *L, const void *inside) {
  if (!prepare(inside)) return 0;
  state_enter(L);
  return 1;
}

static int load_viewer(lua_State *L) {
  lua.getfield(L, LUA_REGISTRY, "_LOADED");
  state_enter(L);
  lua.setfield(L, -2, "vmscope.core");
  lua.pushstring(L, recorder_folder());
  lua.pushstring(L, "/../share/lua/5.1/vmscope.lua");
  lua.concat(L, 2);
  if (lua.loadfile(L, lua.tolstring(L, -1, NULL)) != 0) lua.error(L);
  lua.pushstring(L, "vmscope");
  lua.call(L, 1, 1);
  return 1;
}

static int enter_for_run(lua_State *L) {
  state_enter(L);
  lua.getfield(L, LUA_REGISTRY, "_PRELOAD");
  if (lua.type(L, -1) == LUA_TABLE) api_set_function(L, "vmscope", load_viewer, 0);
  return 0;
}

static void on_opened(lua_State *L, const void *inside) {
  int saved_errno = errno;
  if (host_is_under_run() && prepare(inside) && lua.cpcall(L, enter_for_run, NULL) != 0) {
    const char *message = lua.type(L, -1) == LUA_STRING ? lua.tolstring(L, -1, NULL) : NULL;
    report_note("luajit entry", message ? message : "A Lua state could not be entered.");
    lua.settop(L, -2);
  }
  errno = saved_errno;
}

/* ---- A LuaJIT that is linked into the program ----
 *
 * The program calls its own luaL_openlibs, which no library can override. That opens `jit` last, so
 * it is given our function for that in place of LuaJIT's. So is code that opens them one by one. */

static lua_function *real_open_jit;
static bool is_linked_in, has_api, is_redirected;

/* hooks.lua needs the base library. */
static bool has_base_library(lua_State *L) {
  int top = lua.gettop(L);
  lua.getfield(L, LUA_REGISTRY, "_LOADED");
  lua.getfield(L, -1, "_G");
  bool has = lua.type(L, -1) == LUA_TABLE;
  lua.settop(L, top);
  return has;
}

static int open_jit(lua_State *L) {
  int results = real_open_jit(L);
  if (!layout_is_probing(L) && has_base_library(L)) on_opened(L, (const void *)real_open_jit);
  return results;
}

static void preload(char **arguments) {
  (void)arguments;
  struct runtime_library program;
  real_open_jit = (lua_function *)runtime_symbol("luaopen_jit");
  is_linked_in =
      runtime_at((uintptr_t)runtime_symbol("luaJIT_setmode"), &program) && !*program.path;
  has_api = is_linked_in && real_open_jit && api_find((const void *)real_open_jit);
  if (!has_api) return;
  host_work_begin();
  is_redirected = redirect_opener(&program, (uintptr_t)real_open_jit, (uintptr_t)open_jit);
  host_work_end();
}

/* ---- Saying why no state was entered ---- */

/* Whether the library imports or exports that symbol. Asking the loader would take its lock inside
 * ours. */
static bool has_dynamic_symbol(const struct runtime_library *library, const char *name) {
  uint64_t names = 0, size = 0;
  for (size_t i = 0; i < library->segment_count; i++) {
    if (library->segments[i].p_type != PT_DYNAMIC) continue;
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)(library->bias + library->segments[i].p_vaddr);
         entry->d_tag != DT_NULL; entry++) {
      if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
      if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
    }
  }
  return names && names >= library->start && names + size <= library->end &&
         memmem((const void *)names, size, name, strlen(name) + 1);
}

/* A stripped program exports nothing, but LuaJIT's constants are still in it. This one is the key
 * of its event handlers in the registry, and has been since 2.0. Little else uses the unwinder as
 * LuaJIT does, so whatever does is searched to its end. */
static bool holds_luajit(struct runtime_library *library) {
  if (!*library->path && is_linked_in) return true;
  if (has_dynamic_symbol(library, "_Unwind_GetCFA"))
    return constants_find(library, "_VMEVENTS", SIZE_MAX);
  return (!*library->path || strstr(basename(library->path), "lua")) &&
         constants_find(library, "_VMEVENTS", CONSTANTS_SEARCHED);
}

static void explain_no_entry(const struct runtime_library *library) {
  const char *cause = "vmscope saw no call of its luaL_openlibs";
  const char *remedy =
      "Add this line to its Lua code: require \"vmscope\" (with vmscope.lua on package.path)";
  if (!has_dynamic_symbol(library, "luaJIT_setmode")) {
    cause = "its LuaJIT is linked in without exported symbols";
    remedy = *library->path ? "Link that library with LuaJIT's symbols visible"
                            : "Link the program with -Wl,-E; its source needs no change";
  } else if (is_linked_in && !has_api) {
    cause = "it has or exports only a part of LuaJIT's API";
    remedy = "Link it with -Wl,-E,-u,luaL_openlibs";
  } else if (!host_is_under_run() || (is_linked_in && !is_redirected)) {
    cause = "vmscope could not step into its luaL_openlibs";
  }
  report_note_format(NOT_ENTERED, "Lua code in %s has no names or lines, since %s. %s.",
                     basename(*library->path ? library->path : process_program), cause, remedy);
  has_note = true;
}

static void upkeep(bool is_last) {
  if (states_used) {
    if (layout.is_known) names_answer();
    c_functions_answer();
    return;
  }
  uint64_t cpu = has_searched ? 0 : clock_read(CLOCK_PROCESS_CPUTIME_ID);
  if (cpu < (is_last ? SEARCH_AFTER / 10 : SEARCH_AFTER)) return;
  has_searched = true;
  struct runtime_library library;
  if (runtime_search(holds_luajit, &library)) explain_no_entry(&library);
}

static const struct luajit_entry entry = {require_core, on_opened};

const struct host luajit_host = {"luajit",    &entry,        preload,     upkeep,
                                 stack_visit, stack_recover, stack_finish};
HOST(luajit_host);
