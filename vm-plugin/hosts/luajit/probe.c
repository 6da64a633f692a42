/* Gets to know the program's LuaJIT: finds its API, then runs probe.lua and fills in `layout`. */
#include "protocol/base/embed.h"
#include "vm-plugin/hosts/luajit/objects.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

/* ---- Lua's API ---- */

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
  if (known == api.library.start) return true;

  const char *path = api.library.path;
  void *handle = dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return false;
  bool is_missing = false;
#define FIND(prefix, name, result, parameters)                                                     \
  api.name = find_in(handle, &api, #prefix #name, &is_missing);
  LUA_API_FUNCTIONS(FIND)
#undef FIND
  if (is_missing || known) dlclose(handle);
  if (is_missing) return false;
  lock(LOCK_HOSTS); /* only now: the loader may be running a constructor that wants it */
  if (!lua.library.start) lua = api;
  unlock(LOCK_HOSTS);
  if (lua.library.start == api.library.start) return true;
  report_note_format("luajit copies",
                     "The process has a second copy of LuaJIT, in %s. vmscope follows only the "
                     "first, so Lua code in the second has no names or lines.",
                     *api.library.path ? api.library.path : process_program);
  return false;
}

const char *constants_find(const struct runtime_library *library, const char *text, size_t most) {
  for (size_t i = 0; i < library->segment_count; i++) {
    const Elf64_Phdr *segment = &library->segments[i];
    /* Older linkers make one segment of the file's headers, its code and then its constants. */
    bool has_code = segment->p_flags == (PF_R | PF_X) && segment->p_offset == 0;
    if (segment->p_type != PT_LOAD || (segment->p_flags != PF_R && !has_code)) continue;
    const char *start = (const char *)(library->bias + segment->p_vaddr),
               *end = start + segment->p_filesz;
    size_t size = segment->p_filesz < most ? segment->p_filesz : most;
    const char *found = memmem(start, size, text, strlen(text));
    if (!found && has_code) found = memmem(end - size, size, text, strlen(text));
    if (found && memchr(found, '\0', (size_t)(end - found))) return found;
  }
  return NULL;
}

void api_load(lua_State *L, const char *source, const char *name) {
  if (lua.loadbuffer(L, source, strlen(source), name) != 0) lua.error(L);
}

static void api_set_number(lua_State *L, const char *field, double value) {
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

/* ---- The layout ---- */

EMBED(luajit_probe_source, "vm-plugin/hosts/luajit/probe.lua");

struct layout layout;

static struct memory memory;        /* only while the probe runs */
static _Atomic(lua_State *) probed; /* likewise */

bool layout_is_probing(const lua_State *L) { return L == probed; }

/* Pushes a table of what objects.h takes for granted. */
static void push_assumptions(lua_State *L) {
// clang-format off
#define FIELD(type, field) {#type "_" #field, OFFSET_OF(type, field)}
#define CONSTANT(name) {#name, name}
  const struct {
    const char *name;
    size_t value;
  } assumptions[] = {
    {"reference_size", reference_size()}, {"snapshot_size", sizeof(struct lj_snapshot)},
    {"prototype_size", SIZE_OF(prototype)}, {"closure_size", SIZE_OF(closure)},
    FIELD(object, type), FIELD(closure, builtin), FIELD(closure, bytecode),
    FIELD(closure, environment), FIELD(upvalue, place), FIELD(prototype, bytecode_count),
    FIELD(prototype, object_count), FIELD(prototype, first_line), FIELD(prototype, chunk_name),
    FIELD(prototype, lines), FIELD(prototype, variable_names), FIELD(thread, global),
    FIELD(thread, base), FIELD(thread, stack), FIELD(thread, stack_end), FIELD(thread, c_frame),
    FIELD(c_frame, thread), FIELD(trace, number), FIELD(trace, code), FIELD(trace, code_size),
    FIELD(trace, loop_offset), FIELD(trace, snapshot_count), FIELD(trace, snapshots),
    FIELD(trace, ir), FIELD(trace, ir_end), FIELD(table, array), FIELD(table, metatable),
    {"recorder_function", offsetof(struct lj_recorder, function)},
    {"snapshot_first_ir", offsetof(struct lj_snapshot, first_ir)},
    {"snapshot_code_offset", offsetof(struct lj_snapshot, code_offset)},
    {"snapshot_slot_count", offsetof(struct lj_snapshot, slot_count)},
    {"ir_operation", offsetof(struct lj_ir, operation)},
    CONSTANT(TYPE_FUNCTION), CONSTANT(TYPE_PROTOTYPE), CONSTANT(DISPATCH_RECORDING),
    CONSTANT(OP_KSTR), CONSTANT(OP_UGET), CONSTANT(OP_USETV), CONSTANT(OP_FNEW), CONSTANT(OP_GGET),
    CONSTANT(OP_GSET), CONSTANT(OP_TGETS), CONSTANT(OP_TSETV), CONSTANT(OP_TSETS),
    CONSTANT(OP_CALLM), CONSTANT(OP_ITERC), CONSTANT(OP_RETM), CONSTANT(OP_FORI), CONSTANT(OP_JMP),
    CONSTANT(IR_LOOP), CONSTANT(IR_CONV), CONSTANT(IR_CARG), CONSTANT(SYMBOL_TRIM),
    CONSTANT(SYMBOL_ALLOCATES), CONSTANT(SYMBOL_PURPOSE)};
  // clang-format on
  lua.createtable(L, 0, 0);
  for (size_t i = 0; i < sizeof assumptions / sizeof *assumptions; i++)
    api_set_number(L, assumptions[i].name, (double)assumptions[i].value);
}

static uint64_t address_argument(lua_State *L, int index) {
  double number = lua.tonumber(L, index);
  return number > 0 && number < 0x1p62 ? (uint64_t)number : 0;
}

static int peek(lua_State *L) {
  uint64_t address = address_argument(L, 1), size = address_argument(L, 2);
  if (!address || !memory_is_readable(address, size)) return 0;
  /* The VM's own memcpy may be a sanitizer's, which objects to most addresses. */
  lua.pushlstring(L, memcpy(lua.newuserdata(L, size), (const void *)address, size), size);
  return 1;
}

static int number(lua_State *L) {
  uint64_t value = 0;
  memory_read(&memory, address_argument(L, 1), &value, address_argument(L, 2) % sizeof value);
  lua.pushnumber(L, (double)value);
  return 1;
}

static int poke(lua_State *L) {
  uint64_t address = address_argument(L, 1);
  if (address && memory_is_readable(address, 1)) *(uint8_t *)address = (uint8_t)lua.tonumber(L, 2);
  return 0;
}

static int address_of(lua_State *L) {
  lua.pushnumber(L, (double)(uintptr_t)lua.topointer(L, 1));
  return 1;
}

static void add_symbol(uint64_t address, uint64_t size, enum category category, uint32_t flags,
                       const char *name) {
  if (address < lua.library.start || address >= lua.library.end) return;
  struct record_symbol symbol = {
      .address = address, .size = size, .category = category, .flags = flags};
  runtime_mark(&lua.library, symbol, name);
}

static int symbol(lua_State *L) {
  bool is_runtime = strcmp(lua.tolstring(L, 3, NULL), category_name(CATEGORY_RUNTIME)) == 0;
  add_symbol(address_argument(L, 1), address_argument(L, 2),
             is_runtime ? CATEGORY_RUNTIME : CATEGORY_INTERPRETER, (uint32_t)lua.tonumber(L, 4),
             lua.tolstring(L, 5, NULL));
  return 0;
}

static int function_size(lua_State *L) {
  uint64_t address = address_argument(L, 1), start, end;
  if (address < lua.library.start || address >= lua.library.end ||
      !runtime_function_bounds(address, &start, &end) || start != address)
    return 0;
  lua.pushnumber(L, (double)(end - start));
  return 1;
}

static int helper(lua_State *L) {
  static size_t count;
  if (address_argument(L, 1) && count < WORDS_MAX - 1)
    layout.helpers[count++] = address_argument(L, 1);
  return 0;
}

static int word(lua_State *L) {
  static const char *const lists[WORD_LISTS] = {"bytecode", "ir",      "field", "call",
                                                "math",     "builtin", "abort"};
  static char store[24 << 10];
  static size_t used;
  size_t size = 0, index = address_argument(L, 2), list = 0;
  const char *text = lua.tolstring(L, 3, &size);
  while (list < WORD_LISTS && strcmp(lists[list], lua.tolstring(L, 1, NULL)) != 0) list++;
  if (!text || list == WORD_LISTS || index >= WORDS_MAX || size >= sizeof store - used) return 0;
  layout.words[list][index] = memcpy(store + used, text, size + 1);
  used += size + 1;
  if (list == WORDS_BYTECODE) layout.bytecode_modes[index] = (uint16_t)lua.tonumber(L, 4);
  return 0;
}

/* An operation that we do not know gets a number that has no templates. */
static int operation(lua_State *L) {
#define IR_NAME(name) #name,
  static const char *const names[] = {IR_OPERATIONS(IR_NAME)};
  const char *name = lua.tolstring(L, 2, NULL);
  uint8_t theirs = (uint8_t)address_argument(L, 1), ours = *name ? 0 : theirs;
  while (*name && ours < IR_OPERATION_COUNT && strcmp(names[ours], name) != 0) ours++;
  layout.ir_operations[theirs] = ours;
  layout.ir_modes[ours] = (uint8_t)lua.tonumber(L, 3);
  layout.words[WORDS_IR][theirs] = *name && ours < IR_OPERATION_COUNT ? names[ours] : "";
  lua.pushnumber(L, ours);
  return 1;
}

static void find_all(uint64_t *found, const char *pattern, size_t size) {
  const char *at = (const char *)layout.interpreter_start;
  for (size_t count = 0; count < EDGES_MAX - 1; count++, at++) {
    at = memmem(at, layout.interpreter_end - (uintptr_t)at, pattern, size);
    if (!at) break;
    found[count] = (uintptr_t)at;
  }
}

/* The interpreter is one unwind entry, and it is what calls a C function. */
static void find_interpreter(uint64_t return_address) {
  uint64_t start, end;
  if (!runtime_function_bounds(return_address, &start, &end)) return;
  layout.interpreter_start = start;
  layout.interpreter_end = end;
  add_symbol(start, end - start, CATEGORY_INTERPRETER, 0, "");
  find_all(layout.prologs, PROLOG_CODE, sizeof PROLOG_CODE - 1);
  find_all(layout.epilogs, EPILOG_CODE, sizeof EPILOG_CODE - 1);
}

static uint32_t take_offset(lua_State *L, const char *name) {
  lua.getfield(L, -1, name);
  uint32_t offset = (uint32_t)lua.tonumber(L, -1);
  lua.settop(L, -2);
  return offset;
}

/* LuaJIT ends the process if it cannot, so a program with its JIT off would die of the probe. */
static bool may_generate_code(void) {
  void *page = mmap(NULL, MEMORY_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  bool may = mprotect(page, MEMORY_PAGE, PROT_READ | PROT_EXEC) == 0;
  munmap(page, MEMORY_PAGE);
  return may;
}

/* The global state follows the main thread, which refers to it. */
static bool has_narrow_references(lua_State *L) {
  enum { THREAD_SIZE_MAX = 256 };
  return vm_u32(NULL, (uintptr_t)L + offsetof(struct narrow_thread, global)) - (uintptr_t)L <
         THREAD_SIZE_MAX;
}

static int run_probe(lua_State *L) {
  layout.is_narrow = has_narrow_references(L);
  find_interpreter((uintptr_t)__builtin_return_address(0));
  lua.pushboolean(L, true);
  lua.setfield(L, LUA_REGISTRY, "LUA_NOENV");
  lua.openlibs(L);
  lua.getfield(L, LUA_GLOBALS, "jit");
  lua.getfield(L, -1, "version");
  report_property("vm", lua.tolstring(L, -1, NULL));

  if (!may_generate_code()) {
    lua.pushstring(L, "it cannot be checked where generated code is forbidden");
    return lua.error(L);
  }

  api_load(L, luajit_probe_source, "=vmscope");
  lua.createtable(L, 0, 0);
  api_set_function(L, "peek", peek, 0);
  api_set_function(L, "number", number, 0);
  api_set_function(L, "poke", poke, 0);
  api_set_function(L, "address", address_of, 0);
  api_set_function(L, "symbol", symbol, 0);
  api_set_function(L, "function_size", function_size, 0);
  api_set_function(L, "helper", helper, 0);
  api_set_function(L, "word", word, 0);
  api_set_function(L, "operation", operation, 0);
  api_set_string(L, "own_names",
                 constants_find(&lua.library, "return {\n\nbcnames = ", CONSTANTS_SEARCHED));
  api_set_number(L, "allocator", (double)(uintptr_t)lua.getallocf(L, NULL));
  api_set_number(L, "main_thread", (double)(uintptr_t)L);
  api_set_number(L, "lua_loadx", (double)(uintptr_t)lua.loadx);
  api_set_number(L, "interpreter_start", (double)layout.interpreter_start);
  api_set_number(L, "interpreter_end", (double)layout.interpreter_end);
  push_assumptions(L);
  lua.setfield(L, -2, "at");
  lua.call(L, 1, 1);

  layout.has_code_offsets = take_offset(L, "has_code_offsets");
  layout.string_size = take_offset(L, "string_size");
  layout.string_characters = take_offset(L, "string_characters");
  layout.hooks = take_offset(L, "hooks");
  layout.dispatch_mode = take_offset(L, "dispatch_mode");
  layout.vm_state = take_offset(L, "vm_state");
  layout.thread_size = take_offset(L, "thread_size");
  layout.first_header = take_offset(L, "first_header");
  layout.running_thread = take_offset(L, "running_thread");
  layout.traces = take_offset(L, "traces");
  layout.current_trace = take_offset(L, "current_trace");
  layout.recorder = take_offset(L, "recorder");
  layout.dispatch = take_offset(L, "dispatch");
  layout.registry = take_offset(L, "registry");
  layout.string_metatable = take_offset(L, "string_metatable");
  layout.metamethod_names = take_offset(L, "metamethod_names");
  layout.tostring_metamethod = take_offset(L, "tostring_metamethod");
  layout.returns_start = take_offset(L, "returns_start");
  layout.returns_end = take_offset(L, "returns_end");
  layout.is_known = true;
  return 0;
}

static void report_failure(const char *cause) {
  report_note_format(
      "luajit layout",
      "This LuaJIT's memory layout is not one that vmscope knows (%s), so samples have "
      "addresses and traces, but no Lua functions or lines.",
      cause ? cause : "out of memory");
}

bool layout_probe(void) {
  if (layout.words[0][0]) return false;
  for (size_t list = 0; list < WORD_LISTS; list++)
    for (size_t index = 0; index < WORDS_MAX; index++) layout.words[list][index] = "";
  /* The luajit command has this in its usage, whatever its file is called. */
  layout.has_own_library =
      *lua.library.path ||
      constants_find(&lua.library, "LuaJIT control command", CONSTANTS_SEARCHED);
  if (layout.has_own_library) runtime_mark_whole(&lua.library);

  lua_State *L = lua.newstate();
  probed = L;
  if (!L || lua.cpcall(L, run_probe, NULL) != 0)
    report_failure(L ? lua.tolstring(L, -1, NULL) : NULL);
  else if (!*layout.words[WORDS_BYTECODE][0])
    report_note("luajit layout",
                "LuaJIT's jit/vmdef.lua is missing or is another build's, so bytecodes, the IR's "
                "calls and fields, and abort reasons are shown by number.");
  probed = NULL;
  if (L) lua.close(L);
  runtime_report(&lua.library);
  return true;
}
