/* The LuaJIT host: gets into the program's Lua states, or says why it could not. */
#include "protocol/base/clock.h"
#include "vm-plugin/hosts/luajit/c_functions.h"
#include "vm-plugin/hosts/luajit/entry.h"
#include "vm-plugin/hosts/luajit/functions.h"

#include <errno.h>
#include <stdlib.h>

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

static void on_init(lua_State *L, const void *inside) {
  if (!api_find(inside)) return;
  if (lua.type(L, 1) == LUA_STRING)
    setenv("LUA_INIT", lua.tolstring(L, 1, NULL), true);
  else
    unsetenv("LUA_INIT");
  on_opened(L, inside);
}

static void add_quoted(struct buffer *code, const char *text) {
  buffer_add_string(code, "'");
  for (; *text; text++) buffer_format(code, "\\%03u", (unsigned char)*text);
  buffer_add_string(code, "'");
}

/* Whether the luajit command, given these arguments, ignores LUA_INIT. */
static bool ignores_environment(char **arguments) {
  for (char **at = arguments + !!*arguments; *at && **at == '-'; at++) {
    char option = (*at)[1];
    if (option == 'E') return true;
    if (!option || option == '-' || option == 'b') break;
    if (strchr("ejl", option) && !(*at)[2] && at[1]) at++;
  }
  return false;
}

static bool is_luajit_command(char **arguments) {
  struct runtime_library library;
  if (!strstr(basename(process_program), "lua") ||
      !runtime_at((uintptr_t)runtime_symbol("luaJIT_setmode"), &library) || *library.path)
    return false;
  return !ignores_environment(arguments); /* it would never put LUA_INIT back */
}

/* The luajit command has the VM linked in, so its luaL_openlibs cannot be overridden. It does run
 * LUA_INIT. Ours puts the user's back before anything can see, and then runs it. */
static void preload(char **arguments) {
  if (!is_luajit_command(arguments)) return;
  const char *users = getenv("LUA_INIT");
  struct buffer code = {0};
  buffer_add_string(&code, "local init, folder = ");
  if (users)
    add_quoted(&code, users);
  else
    buffer_add_string(&code, "nil");
  buffer_add_string(&code, ", ");
  add_quoted(&code, recorder_folder());
  buffer_add_string(
      &code,
      " local enter = package.loadlib(folder .. '/vmscope/hosts/luajit.so', 'vmscope_lua_init')"
      " if enter then enter(init) end"
      " if not init then return end"
      " local run, problem"
      " if init:sub(1, 1) == '@' then run, problem = loadfile(init:sub(2))"
      " else run, problem = (loadstring or load)(init, '=LUA_INIT') end"
      " return (run or error(problem, 0))()");
  if (!code.failed) setenv("LUA_INIT", buffer_string(&code), true);
  buffer_free(&code);
}

/* A stripped program exports nothing, but LuaJIT's constants are still in it. */
static bool holds_luajit(struct runtime_library *library) {
  enum { SEARCHED_BYTES = 4 << 20 };
  static const char mark[] = "_VMEVENTS";
  if (*library->path && !strstr(basename(library->path), "lua")) return false;
  FOR_SEGMENTS(library, segment, PF_R) {
    size_t size = segment->p_filesz < SEARCHED_BYTES ? segment->p_filesz : SEARCHED_BYTES;
    if (memmem((const void *)(library->bias + segment->p_vaddr), size, mark, sizeof mark))
      return true;
  }
  return false;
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
  if (!runtime_search(holds_luajit, &(struct runtime_library){0})) return;
  report_note(NOT_ENTERED,
              "This program has a LuaJIT that vmscope could not enter, so Lua code has no names or "
              "lines. Add this line to its Lua code: require \"vmscope\" (with vmscope.lua on "
              "package.path; a program with LuaJIT linked in must be linked with -Wl,-E).");
  has_note = true;
}

static const struct luajit_entry entry = {require_core, on_opened, on_init};

const struct host luajit_host = {"luajit",    &entry,        preload,     upkeep,
                                 stack_visit, stack_recover, stack_finish};
HOST(luajit_host);
