#include "vm-plugin/hosts/luajit/state.h"

#include "protocol/base/embed.h"
#include "vm-plugin/hosts/luajit/binding.h"
#include "vm-plugin/hosts/luajit/events.h"
#include "vm-plugin/hosts/luajit/labels.h"
#include "vm-plugin/hosts/luajit/line_marks.h"
#include "vm-plugin/hosts/luajit/trace_log.h"
#include "vm-plugin/hosts/luajit/traces.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/labels.h"

#include <errno.h>
#include <stdlib.h>

EMBED(luajit_hooks_source, "vm-plugin/hosts/luajit/hooks.lua");

#define CORE_KEY "vmscope.core"
#define HANDLE_KEY "vmscope.state"

/* Returns NULL past the limit, or when out of memory. */
static struct state *take_state(void) {
  struct trace_log *log = calloc(1, sizeof *log);
  lock(LOCK_HOSTS);
  size_t index = 0;
  while (index < STATES_MAX && states[index].is_taken) index++;
  struct state *state = log && index < STATES_MAX ? &states[index] : NULL;
  if (state) {
    *state = (struct state){.log = log, .is_taken = true};
    if (index >= states_used) states_used = index + 1;
  }
  unlock(LOCK_HOSTS);
  if (!state) free(log);
  return state;
}

/* What a handle points to while its state has no entry, which may then be another's. */
static struct state no_state;

/* The finalizer of the handle. Those that run after it have no Lua frames in their samples. */
static int on_close(lua_State *L) {
  struct state **handle = lua.touserdata(L, 1), *state = *handle;
  if (!state->is_taken) return 0;
  *handle = &no_state;
  state->global = 0;
  line_marks_forget(state);
  traces_remove(state);
  buffer_free(&state->trace_ids);
  log_free(state->log);
  lock(LOCK_HOSTS);
  state->is_taken = false;
  unlock(LOCK_HOSTS);
  return 0;
}

static void set_closure(lua_State *L, const char *field, lua_function *function,
                        int second_upvalue) {
  lua.getfield(L, LUA_REGISTRY, HANDLE_KEY);
  if (second_upvalue) lua.pushvalue(L, second_upvalue);
  api_set_function(L, field, function, second_upvalue ? 2 : 1);
}

static int make_handlers(lua_State *L) {
  lua.createtable(L, 0, 2);
  set_closure(L, "catch_up", events_catch_up, 1);
  lua.createtable(L, 0, 3);
  set_closure(L, "trace", events_on_trace, 1);
  set_closure(L, "record", events_on_record, 0);
  set_closure(L, "bc", events_on_parse, 0);
  lua.setfield(L, -2, "events");
  return 1;
}

/* Called through the FFI. Returns 0 if the running coroutine needs an entry first. */
static int set_label(struct state **handle, const char *key, size_t key_size, const char *value,
                     size_t value_size, bool has_entry) {
  struct state *state = *handle;
  if (!state->global) return 1;
  uint64_t thread = vm_u64(NULL, state->global + layout.running_thread);
  double *entry = (double *)labels_entry(NULL, state, thread);
  if (thread != state->main_thread && !entry) {
    if (has_entry) report_note("luajit labels", "Labels do not work in this LuaJIT's coroutines.");
    return 0;
  }
  int saved_errno = errno;
  uint64_t set = labels_with(labels_of(NULL, state, thread), (struct text){key, key_size},
                             (struct text){value, value_size});
  errno = saved_errno;
  if (thread == state->main_thread)
    state->main_labels = set;
  else
    *entry = (double)set;
  return 1;
}

static int keep_labels(lua_State *L) {
  state_of_closure(L)->label_table = (uintptr_t)lua.topointer(L, 1);
  lua.pushnumber(L, (double)(uintptr_t)set_label);
  return 1;
}

static struct state **make_handle(lua_State *L) {
  struct state **handle = lua.newuserdata(L, sizeof(struct state *));
  *handle = &no_state;
  lua.createtable(L, 0, 1);
  api_set_function(L, "__gc", on_close, 0);
  lua.setmetatable(L, -2);
  lua.setfield(L, LUA_REGISTRY, HANDLE_KEY);
  return handle;
}

void state_enter(lua_State *L) {
  lua.getfield(L, LUA_REGISTRY, CORE_KEY);
  if (lua.type(L, -1) == LUA_TABLE) return;
  lua.settop(L, -2);
  struct state **handle = make_handle(L), *state = take_state();
  if (!state) {
    lua.pushstring(L, "vmscope cannot enter more than 4,096 Lua states at a time");
    lua.error(L);
    return;
  }
  *handle = state;
  lua.createtable(L, 0, 2);
  int core = lua.gettop(L);
  set_closure(L, "call", binding_call, 0);

  api_load(L, luajit_hooks_source, "=vmscope");
  lua.createtable(L, 0, 5);
  lua.pushvalue(L, core);
  lua.setfield(L, -2, "core");
  lua.pushvalue(L, LUA_REGISTRY);
  lua.setfield(L, -2, "registry");
  if (layout.is_known) {
    set_closure(L, "handlers", make_handlers, 0);
    set_closure(L, "keep_labels", keep_labels, 0);
    uint64_t global = ((const struct lj_thread *)L)->global;
    state->main_thread = vm_u64(NULL, global + GLOBAL_MAIN_THREAD_AT);
    state->global = global;
  }
  lua.call(L, 1, 0);
  lua.pushvalue(L, core);
  lua.setfield(L, LUA_REGISTRY, CORE_KEY);
  line_marks_follow_options(L, state);
}
