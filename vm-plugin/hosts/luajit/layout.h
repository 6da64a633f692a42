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

/* Pushes the function that `source` compiles to, or raises the error. */
void api_load(lua_State *L, const char *source, const char *name);

/* Sets a field of the table on top. */
void api_set_string(lua_State *L, const char *field, const char *value);
void api_set_function(lua_State *L, const char *field, lua_function *function, int upvalues);

/* ---- The private memory layout, on x86-64 with 64-bit references ----
 *
 * The structs have been the same in every 2.1 build since 2020; the offsets in `layout` differ, and
 * are searched for. probe.lua checks both against what the VM itself reports, in a Lua state of our
 * own. Unless `layout.is_known`, nothing below may be used. */

enum object_type {
  TYPE_STRING = 4,
  TYPE_THREAD = 6,
  TYPE_PROTOTYPE,
  TYPE_FUNCTION,
  TYPE_CDATA = 10,
  TYPE_TABLE,
  TYPE_USERDATA,
  TYPE_INTEGER /* only in a build with two kinds of number */
};
#define VALUE_NIL UINT64_MAX
#define VALUE_FALSE (~(UINT64_C(1) << TAG_SHIFT))
enum { OBJECT_TYPE_AT = 9, SLOT = 8, TAG_SHIFT = 47 };

static inline uint64_t value_object(uint64_t value) { return value & ~(UINT64_MAX << TAG_SHIFT); }
static inline uint64_t value_tag(enum object_type type) { return ~(uint64_t)type << TAG_SHIFT; }
static inline bool value_is(uint64_t value, enum object_type type) {
  return value - value_object(value) == value_tag(type);
}

struct lj_string {
  uint64_t next;
  uint8_t marked, type, unused[2];
  uint32_t serial, hash, size; /* the characters follow */
};

struct lj_thread {
  uint64_t next;
  uint8_t marked, type, unused[6];
  uint64_t global, gray, base, top, stack_end, stack, upvalues, environment;
  uint64_t c_frame; /* the innermost, with two flag bits */
};

enum { BUILTIN_LUA, BUILTIN_C }; /* higher numbers are built-ins */
struct lj_function {
  uint64_t next;
  uint8_t marked, type, builtin, upvalue_count, unused[4];
  uint64_t environment, gray;
  uint64_t bytecode; /* follows the prototype */
};

/* After a function come the addresses of its upvalues, or that of its C code. An upvalue points to
 * its value. */
enum { FUNCTION_UPVALUES_AT = sizeof(struct lj_function), UPVALUE_PLACE_AT = 32 };

struct lj_prototype {
  uint64_t next;
  uint8_t marked, type, parameter_count, frame_size;
  uint32_t bytecode_count;
  uint64_t unused, gray;
  uint64_t constants; /* numbers from here on, objects below */
  uint64_t upvalues;
  uint32_t object_count, number_count, size;
  uint8_t upvalue_count, flags, unused_too[2];
  uint64_t chunk_name;
  int32_t first_line, line_count; /* the first is 0 for a whole chunk and -1 for a built-in */
  uint64_t lines, upvalue_names, variable_names;
};

struct lj_table {
  uint64_t unused[2], array, gray;
  uint64_t metatable; /* a userdata has its own in the same place */
  uint64_t nodes;
  uint32_t array_size, node_mask;
};

struct lj_node {
  uint64_t value, key, next;
};

struct lj_trace {
  uint64_t next;
  uint8_t marked, type;
  uint16_t snapshot_count;
  uint32_t ir_end;
  uint64_t unused, gray;
  const struct lj_ir *ir; /* indexed by biased references */
  uint32_t ir_start, map_size;
  const struct lj_snapshot *snapshots;
  const uint32_t *map;
  uint64_t start_prototype, start_pc;
  uint32_t start_bytecode, code_size;
  uint64_t code;
  uint32_t loop_offset;
  uint16_t child_count, stack_adjustment, number;
};

/* What the recorder is at, inside the compiler's state. */
struct lj_recorder {
  uint64_t thread, pc, function, prototype;
};

/* Under a frame's base lie its function and its link: the caller's PC, or a distance and a kind. */
enum {
  FRAME_FUNCTION_AT = -16,
  FRAME_LINK_AT = -8,
  CONTINUATION_PC_AT = -24,
  CONTINUATION_AT = -32
};
enum { LINK_C = 1, LINK_CONTINUATION = 2, LINK_VARARG = 3, LINK_KIND = 7 };
enum { CONTINUATION_OF_CALLBACK = 1 };

/* Each entry into the interpreter makes one of these on the C stack. */
struct lj_c_frame {
  uint64_t unused;
  int32_t results; /* negative if it runs C code only and has no Lua frames */
  int32_t error_function;
  uint64_t thread, pc;
  uint64_t previous; /* the same thread's, with two flag bits */
};
enum { C_FRAME_RESUMED = 1, C_FRAME_FLAGS = 3, C_FRAME_RETURN_AT = 72 };

/* push rbp; push rbx; push r15; push r14; sub rsp, 40; and the reverse. */
#define PROLOG_CODE "\x55\x53\x41\x57\x41\x56\x48\x83\xec\x28"
#define EPILOG_CODE "\x48\x83\xc4\x28\x41\x5e\x41\x5f\x5b\x5d"

/* In the global state. */
enum { GLOBAL_HOOKS_AT = 145, HOOK_IS_RUNNING = 0x10 }; /* also an event handler or a finalizer */
enum { GLOBAL_DISPATCH_MODE_AT = 146, DISPATCH_RECORDING = 0x20, GLOBAL_VM_STATE_AT = 184 };
enum { GLOBAL_MAIN_THREAD_AT = 192 };
enum { VM_STATE_GC = -3 }; /* a positive state is the number of the running trace */

enum { EDGES_MAX = 12 };

extern struct layout {
  _Atomic bool is_known; /* the probe stores it last; the signal handler loads it first */
  uint64_t interpreter_start, interpreter_end; /* the assembler part of the VM */
  bool has_own_library;                        /* all of the VM's library is the VM */
  /* Offsets from the global state. */
  uint32_t running_thread; /* the base of the running trace, or 0, follows it */
  uint32_t traces;         /* the address of an array of them, whose size is 12 bytes on */
  uint32_t current_trace, recorder, dispatch;
  uint32_t registry, string_metatable; /* the metatables of other types follow, in their order */
  uint32_t metamethod_names;           /* an array of strings */
  uint32_t tostring_metamethod;        /* an index in that */
  uint32_t first_header;               /* the opcodes from this one on begin a function */
  uint32_t returns_start, returns_end; /* their handlers, as offsets in the interpreter */
  /* Where the interpreter builds a C frame and takes one down; 0 after the last. */
  uint64_t prologs[EDGES_MAX], epilogs[EDGES_MAX];
  /* Never NULL, but empty where the VM's jit.vmdef module is missing. */
  const char *words[WORD_LISTS][WORDS_MAX];
  uint16_t bytecode_modes[WORDS_MAX];
  uint8_t ir_modes[WORDS_MAX];
} layout;

/* Finds and checks the layout, and reports the VM's symbols, the first time that it is called.
 * Returns whether it was. Under LOCK_HOSTS. */
bool layout_probe(void);
