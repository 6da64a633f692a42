/* What vmscope keeps in each Lua state that it has entered, and the module vmscope.core. */
#include "vm-plugin/hosts/luajit/state.h"

#include "protocol/base/embed.h"
#include "protocol/base/error.h"
#include "protocol/base/rows.h"
#include "protocol/primitives/table.h"
#include "vm-plugin/hosts/luajit/c_functions.h"
#include "vm-plugin/hosts/luajit/texts.h"
#include "vm-plugin/hosts/luajit/traces.h"
#include "vm-plugin/kit/labels.h"

#include <errno.h>
#include <stdlib.h>

/* ---- vmscope.core.call(name, ...): any primitive, from Lua ----
 *
 * It returns the result, or true if there is none. Rows become a list of tables from column names
 * to values, with the fields `title`, `notes` and `columns`. On failure it returns nil, the message
 * and the name of the status. */

static void push_value(lua_State *L, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: lua.pushnumber(L, (double)value.as.integer); break;
  case VMSCOPE_DOUBLE: lua.pushnumber(L, value.as.real); break;
  case VMSCOPE_STRING:
  case VMSCOPE_BYTES: lua.pushlstring(L, value.as.data, value.size); break;
  default: lua.pushnil(L);
  }
}

/* Frees the rows now: Lua's collector does not know their size, and would be late. */
static void release_rows(vmscope_rows **owner) {
  if (!owner) return;
  vmscope_rows_free(*owner);
  *owner = NULL;
}

static int free_rows(lua_State *L) {
  release_rows(lua.touserdata(L, 1));
  return 0;
}

/* Pushes a userdata that holds one pointer and has a finalizer, and returns the pointer's place. */
static void *push_box(lua_State *L, void *pointer, lua_function *finalizer) {
  void **box = lua.newuserdata(L, sizeof pointer);
  *box = pointer;
  lua.createtable(L, 0, 1);
  api_set_function(L, "__gc", finalizer, 0);
  lua.setmetatable(L, -2);
  return box;
}

/* Holds the rows while they are copied, in case Lua runs out of memory. */
static vmscope_rows **push_owner(lua_State *L) { return push_box(L, NULL, free_rows); }

static void push_rows(lua_State *L, const vmscope_rows *rows) {
  size_t count = vmscope_rows_count(rows), width = 0;
  lua.createtable(L, (int)count, 3);
  api_set_string(L, "title", vmscope_rows_title(rows));
  lua.createtable(L, 0, 0);
  for (size_t i = 0; vmscope_rows_note(rows, i); i++) {
    lua.pushstring(L, vmscope_rows_note(rows, i));
    lua.rawseti(L, -2, (int)i + 1);
  }
  lua.setfield(L, -2, "notes");
  lua.createtable(L, 0, 0);
  for (; vmscope_rows_column_name(rows, width); width++) {
    lua.createtable(L, 0, 2);
    api_set_string(L, "name", vmscope_rows_column_name(rows, width));
    api_set_string(L, "style", vmscope_rows_column_style(rows, width));
    lua.rawseti(L, -2, (int)width + 1);
  }
  lua.setfield(L, -2, "columns");
  for (size_t row = 0; row < count; row++) {
    lua.createtable(L, 0, (int)width);
    for (size_t column = 0; column < width; column++) {
      vmscope_value value = vmscope_rows_value(rows, row, column);
      if (value.type == VMSCOPE_NOTHING) continue;
      push_value(L, value);
      lua.setfield(L, -2, vmscope_rows_column_name(rows, column));
    }
    lua.rawseti(L, -2, (int)row + 1);
  }
}

/* A field of the table at `index`, which stays on the stack. NULL unless it is a string. */
static const char *push_string_field(lua_State *L, int index, const char *name) {
  lua.getfield(L, index, name);
  return lua.type(L, -1) == LUA_STRING ? lua.tolstring(L, -1, NULL) : NULL;
}

/* Adds the value on top. Lua has one type of number and one of string, so the style decides. */
static void add_cell(lua_State *L, vmscope_rows *rows, const char *style) {
  if (lua.type(L, -1) == LUA_NUMBER) {
    double real = lua.tonumber(L, -1);
    bool is_whole = real > -0x1p63 && real < 0x1p63 && (double)(int64_t)real == real;
    if (is_whole && strcmp(style, "percent") != 0 && strcmp(style, "seconds") != 0)
      rows_add_integer(rows, (int64_t)real);
    else
      rows_add_double(rows, real);
    return;
  }
  if (lua.type(L, -1) != LUA_STRING && lua.type(L, -1) != LUA_NIL) {
    lua.getfield(L, LUA_GLOBALS, "tostring");
    lua.pushvalue(L, -2);
    lua.call(L, 1, 1);
  }
  struct text text;
  text.data = lua.tolstring(L, -1, &text.size);
  if (!text.data)
    rows_add_nothing(rows);
  else if (strcmp(style, "bytes") == 0)
    rows_add_bytes(rows, text.data, text.size);
  else
    rows_add_text(rows, text);
}

/* Copies a table of the shape that push_rows makes. What it leaves on the stack keeps the rows and
 * their columns' strings alive until the primitive has returned. */
static vmscope_status read_rows(lua_State *L, int index, vmscope_rows ***result) {
  enum { MOST_COLUMNS = 256 };
  struct column columns[MOST_COLUMNS];
  lua.getfield(L, index, "columns");
  int list = lua.gettop(L), count = lua.type(L, list) == LUA_TABLE ? (int)lua.objlen(L, list) : 0;
  bool is_valid = count > 0 && count <= MOST_COLUMNS && lua.checkstack(L, 3 * count + 16);
  for (int i = 0; is_valid && i < count; i++) {
    lua.rawgeti(L, list, i + 1);
    is_valid = lua.type(L, -1) == LUA_TABLE &&
               (columns[i].name = push_string_field(L, -1, "name")) &&
               (columns[i].style = push_string_field(L, -2, "style"));
  }
  if (!is_valid)
    return error_set(VMSCOPE_INVALID, "rows need 1 to %d columns, each with a name and a style",
                     MOST_COLUMNS);
  vmscope_rows **owner = push_owner(L), *rows = *owner = rows_create(columns, (size_t)count);
  const char *title = push_string_field(L, index, "title");
  if (title) rows_set_title(rows, "%s", title);
  lua.getfield(L, index, "notes");
  int top = lua.gettop(L);
  for (size_t i = 1; lua.type(L, top) == LUA_TABLE && i <= lua.objlen(L, top); i++) {
    lua.rawgeti(L, top, (int)i);
    if (lua.tolstring(L, -1, NULL)) rows_add_note(rows, "%s", lua.tolstring(L, -1, NULL));
    lua.settop(L, top);
  }
  for (size_t row = 1; row <= lua.objlen(L, index); row++) {
    lua.rawgeti(L, index, (int)row);
    if (lua.type(L, -1) != LUA_TABLE) return error_set(VMSCOPE_INVALID, "row %zu is no table", row);
    for (int i = 0; i < count; i++) {
      lua.getfield(L, top + 1, columns[i].name);
      add_cell(L, rows, columns[i].style);
      lua.settop(L, top + 1);
    }
    lua.settop(L, top);
  }
  *owner = NULL;
  *result = owner;
  return rows_finish(rows, owner);
}

static vmscope_status read_argument(lua_State *L, int index, vmscope_value *value,
                                    vmscope_rows ***owner) {
  switch (lua.type(L, index)) {
  case LUA_NIL: *value = (vmscope_value){0}; break;
  case LUA_NUMBER:
    *value = (vmscope_value){VMSCOPE_DOUBLE, 0, {.real = lua.tonumber(L, index)}};
    break;
  case LUA_STRING:
    value->type = VMSCOPE_STRING;
    value->as.data = lua.tolstring(L, index, &value->size);
    break;
  case LUA_TABLE: {
    vmscope_status status = read_rows(L, index, owner);
    if (status) return status;
    *value = (vmscope_value){VMSCOPE_ROWS, 0, {.rows = **owner}};
    break;
  }
  default:
    return error_set(VMSCOPE_INVALID,
                     "%s: argument %d must be a number, a string or rows, not a %s",
                     lua.tolstring(L, 1, NULL), index - 1, lua.typename(L, lua.type(L, index)));
  }
  return VMSCOPE_OK;
}

static int push_failure(lua_State *L, vmscope_status status) {
  static const char *const names[] = {"ok",       "invalid",   "not_found", "ambiguous",
                                      "bad_file", "no_memory", "system"};
  lua.pushnil(L);
  lua.pushstring(L, vmscope_error());
  lua.pushstring(L, names[status]);
  return 3;
}

/* A C closure whose first upvalue is its state's handle. */
static int binding_call(lua_State *L) {
  if (lua.type(L, 1) != LUA_STRING)
    return push_failure(L, error_set(VMSCOPE_INVALID, "call needs the name of a primitive"));
  const char *name = lua.tolstring(L, 1, NULL);
  int count = lua.gettop(L) - 1;
  vmscope_value arguments[PRIMITIVE_MAX_PARAMETERS], result;
  vmscope_rows **copied = NULL; /* the owner of an argument's rows */
  vmscope_status status = VMSCOPE_OK;
  /* vmscope_call reads no arguments if there are too many. */
  for (int i = 0; i < count && i < PRIMITIVE_MAX_PARAMETERS && !status; i++)
    status = read_argument(L, i + 2, &arguments[i], &copied);
  const struct primitive *primitive = primitive_find(name);
  vmscope_rows **owner = primitive && primitive->result == VMSCOPE_ROWS ? push_owner(L) : NULL;
  if (!status) status = vmscope_call(name, arguments, (size_t)count, &result);
  release_rows(copied);
  if (status) return push_failure(L, status);

  if (strcmp(name, "start") == 0 || strcmp(name, "stop") == 0 || strncmp(name, "spy_", 4) == 0)
    traces_follow_options(L, state_of_closure(L));
  if (owner) {
    push_rows(L, *owner = result.as.rows);
    release_rows(owner);
  } else if (result.type == VMSCOPE_NOTHING) {
    lua.pushboolean(L, true);
  } else {
    push_value(L, result);
  }
  return 1;
}

/* ---- Entering and leaving a state ---- */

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
  if (sandbox_keeps_us_out()) return 0;
  c_functions_answer_now();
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
  uint64_t thread = vm_reference(NULL, state->global + layout.running_thread);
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

void state_enter(lua_State *L) {
  lua.getfield(L, LUA_REGISTRY, CORE_KEY);
  if (lua.type(L, -1) == LUA_TABLE) return;
  lua.settop(L, -2);
  struct state **handle = push_box(L, &no_state, on_close);
  lua.setfield(L, LUA_REGISTRY, HANDLE_KEY);
  struct state *state = take_state();
  if (!state) {
    lua.pushstring(L, "vmscope cannot enter more than 4,096 Lua states at a time");
    lua.error(L);
    return;
  }
  *handle = state;
  texts_note_entry(L);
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
    uint64_t global = vm_reference(NULL, (uintptr_t)L + OFFSET_OF(thread, global));
    state->main_thread = global - layout.thread_size;
    state->global = global;
  }
  lua.call(L, 1, 0);
  lua.pushvalue(L, core);
  lua.setfield(L, LUA_REGISTRY, CORE_KEY);
  traces_follow_options(L, state);
}
