#include "vm-plugin/hosts/luajit/binding.h"

#include "protocol/base/error.h"
#include "protocol/primitives/table.h"
#include "vm-plugin/hosts/luajit/line_marks.h"

static vmscope_status read_argument(lua_State *L, int index, vmscope_value *value) {
  switch (lua.type(L, index)) {
  case LUA_NIL: *value = (vmscope_value){0}; break;
  case LUA_NUMBER:
    *value = (vmscope_value){VMSCOPE_DOUBLE, 0, {.real = lua.tonumber(L, index)}};
    break;
  case LUA_STRING:
    value->type = VMSCOPE_STRING;
    value->as.data = lua.tolstring(L, index, &value->size);
    break;
  default:
    return error_set(VMSCOPE_INVALID, "%s: argument %d must be a number or a string, not a %s",
                     lua.tolstring(L, 1, NULL), index - 1, lua.typename(L, lua.type(L, index)));
  }
  return VMSCOPE_OK;
}

static void push_value(lua_State *L, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: lua.pushnumber(L, (double)value.as.integer); break;
  case VMSCOPE_DOUBLE: lua.pushnumber(L, value.as.real); break;
  case VMSCOPE_STRING:
  case VMSCOPE_BYTES: lua.pushlstring(L, value.as.data, value.size); break;
  default: lua.pushnil(L);
  }
}

static int free_rows(lua_State *L) {
  vmscope_rows **owner = lua.touserdata(L, 1);
  vmscope_rows_free(*owner);
  return 0;
}

/* Holds the rows while they are copied, in case Lua runs out of memory. */
static vmscope_rows **push_owner(lua_State *L) {
  vmscope_rows **owner = lua.newuserdata(L, sizeof(vmscope_rows *));
  *owner = NULL;
  lua.createtable(L, 0, 1);
  api_set_function(L, "__gc", free_rows, 0);
  lua.setmetatable(L, -2);
  return owner;
}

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

static int push_failure(lua_State *L, vmscope_status status) {
  static const char *const names[] = {"ok",       "invalid",   "not_found", "ambiguous",
                                      "bad_file", "no_memory", "system"};
  lua.pushnil(L);
  lua.pushstring(L, vmscope_error());
  lua.pushstring(L, names[status]);
  return 3;
}

int binding_call(lua_State *L) {
  if (lua.type(L, 1) != LUA_STRING)
    return push_failure(L, error_set(VMSCOPE_INVALID, "call needs the name of a primitive"));
  const char *name = lua.tolstring(L, 1, NULL);
  int count = lua.gettop(L) - 1;
  vmscope_value arguments[PRIMITIVE_MAX_PARAMETERS], result;
  vmscope_status status = VMSCOPE_OK;
  /* vmscope_call reads no arguments if there are too many. */
  for (int i = 0; i < count && i < PRIMITIVE_MAX_PARAMETERS && !status; i++)
    status = read_argument(L, i + 2, &arguments[i]);
  const struct primitive *primitive = primitive_find(name);
  vmscope_rows **owner = primitive && primitive->result == VMSCOPE_ROWS ? push_owner(L) : NULL;
  if (!status) status = vmscope_call(name, arguments, (size_t)count, &result);
  if (status) return push_failure(L, status);

  if (strcmp(name, "start") == 0 || strcmp(name, "stop") == 0)
    line_marks_follow_options(L, state_of_closure(L));
  if (owner) {
    push_rows(L, *owner = result.as.rows);
    vmscope_rows_free(*owner);
    *owner = NULL;
  } else if (result.type == VMSCOPE_NOTHING) {
    lua.pushboolean(L, true);
  } else {
    push_value(L, result);
  }
  return 1;
}
