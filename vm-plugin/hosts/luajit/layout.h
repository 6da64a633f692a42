/* What we know of LuaJIT: the part of its API that we use, and its private layout. probe.c finds
 * both, once. */
#pragma once

#include "vm-plugin/hosts/luajit/bytecode.h"
#include "vm-plugin/hosts/luajit/ir.h"
#include "vm-plugin/hosts/luajit/words.h"
#include "vm-plugin/kit/runtime.h"

#include <stdatomic.h>

/* ---- Lua's C API ----
 *
 * The recorder is loaded into programs with and without LuaJIT, so it links to none of it, and
 * looks it up in the library that holds the VM. luaJIT_setmode tells LuaJIT from other Luas. */

typedef struct lua_State lua_State;
typedef int lua_function(lua_State *L);

enum { LUA_REGISTRY = -10000, LUA_GLOBALS = -10002 };
enum { LUA_NIL, LUA_NUMBER = 3, LUA_STRING, LUA_TABLE, LUA_FUNCTION };
#define LUA_UPVALUE(index) (LUA_GLOBALS - (index))

// clang-format off
#define LUA_API_FUNCTIONS(X) \
  X(lua_, gettop, int, (lua_State *)) \
  X(lua_, settop, void, (lua_State *, int)) \
  X(lua_, checkstack, int, (lua_State *, int)) \
  X(lua_, type, int, (lua_State *, int)) \
  X(lua_, typename, const char *, (lua_State *, int)) \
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
  X(lua_, concat, void, (lua_State *, int)) \
  X(lua_, createtable, void, (lua_State *, int, int)) \
  X(lua_, newuserdata, void *, (lua_State *, size_t)) \
  X(lua_, getfield, void, (lua_State *, int, const char *)) \
  X(lua_, setfield, void, (lua_State *, int, const char *)) \
  X(lua_, next, int, (lua_State *, int)) \
  X(lua_, replace, void, (lua_State *, int)) \
  X(lua_, rawgeti, void, (lua_State *, int, int)) \
  X(lua_, rawseti, void, (lua_State *, int, int)) \
  X(lua_, setmetatable, int, (lua_State *, int)) \
  X(lua_, call, void, (lua_State *, int, int)) \
  X(lua_, cpcall, int, (lua_State *, lua_function *, void *)) \
  X(lua_, loadx, int, (lua_State *, void *, void *, const char *, const char *)) \
  X(lua_, error, int, (lua_State *)) \
  X(lua_, getallocf, void *, (lua_State *, void **)) \
  X(lua_, close, void, (lua_State *)) \
  X(luaL_, newstate, lua_State *, (void)) \
  X(luaL_, openlibs, void, (lua_State *)) \
  X(luaL_, loadfile, int, (lua_State *, const char *)) \
  X(luaL_, loadbuffer, int, (lua_State *, const char *, size_t, const char *)) \
  X(luaJIT_, setmode, int, (lua_State *, int, int))
// clang-format on

extern struct lua_api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares
#define DECLARE(prefix, name, result, parameters) result(*name) parameters;
  LUA_API_FUNCTIONS(DECLARE)
#undef DECLARE
  struct runtime_library library; /* that holds the VM, perhaps the program; zeros until found */
} lua;

/* Finds the API in the library that holds the address `inside`, and keeps that library loaded.
 * Fails if it is not LuaJIT, exports no API, or is a second copy of it. */
bool api_find(const void *inside);

/* The first place where the library's constants have `text`, with a terminator somewhere after it;
 * else NULL. It reads about `most` bytes of each segment. */
const char *constants_find(const struct runtime_library *library, const char *text, size_t most);
enum { CONSTANTS_SEARCHED = 4 << 20 }; /* few enough to read in any program */

/* Pushes the function that `source` compiles to, or raises the error. */
void api_load(lua_State *L, const char *source, const char *name);

/* Sets a field of the table on top. */
void api_set_string(lua_State *L, const char *field, const char *value);
void api_set_function(lua_State *L, const char *field, lua_function *function, int upvalues);

/* ---- What differs between builds ----
 *
 * probe.lua searches for it, in a Lua state of our own. objects.h has what is taken for granted. */

enum { EDGES_MAX = 12 };

extern struct layout {
  _Atomic bool is_known; /* the probe stores it last; the signal handler loads it first */
  uint64_t interpreter_start, interpreter_end; /* the assembler part of the VM */
  bool has_own_library;                        /* all of the VM's library is the VM */
  bool is_narrow;                              /* built without GC64 */
  bool has_code_offsets;                       /* in its snapshots */
  uint32_t string_size, string_characters;     /* offsets in a string */
  uint32_t thread_size;                        /* the global state follows its main thread */
                                               /* Offsets from the global state. */
  uint32_t hooks, dispatch_mode, vm_state, running_thread;
  uint32_t traces; /* the address of an array of them, whose size is 12 bytes on */
  uint32_t current_trace, recorder, dispatch;
  uint32_t registry, string_metatable; /* the metatables of other types follow, in their order */
  uint32_t metamethod_names;           /* an array of strings */
  uint32_t tostring_metamethod;        /* an index in that */
  uint32_t first_header;               /* the opcodes from this one on begin a function */
  uint32_t returns_start, returns_end; /* their handlers, as offsets in the interpreter */
  /* Where the interpreter builds a C frame and takes one down; 0 after the last. */
  uint64_t prologs[EDGES_MAX], epilogs[EDGES_MAX];
  uint64_t helpers[WORDS_MAX]; /* the VM's own functions that traces call; 0 after the last */
  /* Never NULL, but empty where the VM's jit.vmdef module is missing. */
  const char *words[WORD_LISTS][WORDS_MAX];
  uint16_t bytecode_modes[WORDS_MAX];
  uint8_t ir_operations[WORDS_MAX]; /* from the VM's numbers to those of ir.h */
  uint8_t ir_modes[WORDS_MAX];      /* by the latter */
} layout;

/* Finds and checks the layout, and reports the VM's symbols, the first time that it is called.
 * Returns whether it was. Under LOCK_HOSTS. */
bool layout_probe(void);

/* Whether this is the state that layout_probe is using. */
bool layout_is_probing(const lua_State *L);
