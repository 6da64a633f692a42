/* Finds the name and source of each function that a sample or a trace has met.
 *
 * A chunk's name proves nothing: the file may have changed, the program may have changed its
 * directory, and `load` takes any name. So each text that might be the source is compiled again, in
 * a Lua state of our own, and counts only if it gives the very function that is running. */
#include "protocol/base/map.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/hosts/luajit/texts.h"
#include "vm-plugin/kit/sources.h"

/* ---- Declared names ----
 *
 * LuaJIT keeps no names of functions, but the bytecode that makes a closure goes on to store it: in
 * a local, a global, an upvalue or a field. */

/* A variable of a `for` loop's own has a small number for a name. */
enum { FIRST_REAL_NAME = 7, LOOK_BACK = 8, NAME_MAX_SIZE = 256, OWNERS_MAX = 8 };

static uint32_t bytecode_at(const struct vm_function *function, uint32_t index) {
  return vm_u32(NULL, function_bytecode(function) + index * sizeof(uint32_t));
}

static uint64_t constant(const struct vm_function *function, unsigned index) {
  return prototype_object(NULL, &function->prototype, index);
}

static void add_constant(struct buffer *name, const struct vm_function *function, unsigned index) {
  struct text string = string_text(NULL, constant(function, index));
  buffer_add(name, string.data, string.size < NAME_MAX_SIZE ? string.size : NAME_MAX_SIZE);
}

/* Each variable is a name and two numbers: where it begins, after the one before, and its length.
 * Those alive at a bytecode have the slots from 0 up. */
static const char *local_name(const struct vm_function *function, uint32_t index, unsigned slot) {
  uint64_t from = function->prototype.variable_names;
  if (!from) return NULL;
  struct cursor list =
      cursor_over((const void *)from, function->address + function->prototype.size - from);
  for (uint64_t begins = 0; list.left && *list.at;) {
    const char *name = list.at;
    bool is_real = (unsigned char)*name >= FIRST_REAL_NAME;
    cursor_take(&list, is_real ? strnlen(name, list.left) + 1 : 1);
    begins += cursor_varint(&list);
    uint64_t ends = begins + cursor_varint(&list);
    if (begins > index) break;
    if (index < ends && slot-- == 0) return is_real ? name : NULL;
  }
  return NULL;
}

static void add_upvalue(struct buffer *name, const struct vm_function *function, unsigned index) {
  const char *at = (const char *)function->prototype.upvalue_names;
  while (at && index-- > 0) at += strlen(at) + 1;
  if (at) buffer_add_string(name, at);
}

/* The index of the bytecode shortly before `index` that filled a temporary slot, or 0. */
static uint32_t writer_of(const struct vm_function *function, uint32_t index, unsigned slot) {
  for (uint32_t back = 1; back < index && back <= LOOK_BACK; back++)
    if (bytecode_a(bytecode_at(function, index - back)) == slot) return index - back;
  return 0;
}

/* Adds the expression whose value is in `slot`, if it is as simple as a.b.c. */
static void add_owner(struct buffer *name, const struct vm_function *function, uint32_t index,
                      unsigned slot, unsigned depth) {
  const char *local = local_name(function, index, slot);
  uint32_t writer = local ? 0 : writer_of(function, index, slot);
  uint32_t bytecode = bytecode_at(function, writer);
  if (local) buffer_add_string(name, local);
  if (bytecode_op(bytecode) == OP_GGET) add_constant(name, function, bytecode_d(bytecode));
  if (bytecode_op(bytecode) == OP_UGET) add_upvalue(name, function, bytecode_d(bytecode));
  if (bytecode_op(bytecode) != OP_TGETS) return;
  if (depth < OWNERS_MAX) add_owner(name, function, writer, bytecode_b(bytecode), depth + 1);
  if (name->size) buffer_add_string(name, ".");
  add_constant(name, function, bytecode_c(bytecode));
}

static void add_field(struct buffer *name, const struct vm_function *outer, uint32_t index,
                      const struct vm_function *inner, unsigned key) {
  add_owner(name, outer, index, bytecode_b(bytecode_at(outer, index + 1)), 0);
  const char *first = inner->prototype.parameter_count ? local_name(inner, 1, 0) : NULL;
  if (name->size) buffer_add_string(name, first && strcmp(first, "self") == 0 ? ":" : ".");
  add_constant(name, outer, key);
}

/* The closure is made at `index`. */
static void find_name(struct buffer *name, const struct vm_function *outer, uint32_t index,
                      const struct vm_function *inner) {
  unsigned slot = bytecode_a(bytecode_at(outer, index));
  uint32_t store = bytecode_at(outer, index + 1);
  const char *local = local_name(outer, index + 1, slot);
  if (local) {
    buffer_add_string(name, local);
  } else if (bytecode_op(store) == OP_USETV && bytecode_d(store) == slot) {
    add_upvalue(name, outer, bytecode_a(store));
  } else if (bytecode_op(store) == OP_GSET && bytecode_a(store) == slot) {
    add_constant(name, outer, bytecode_d(store));
  } else if (bytecode_op(store) == OP_TSETS && bytecode_a(store) == slot) {
    add_field(name, outer, index, inner, bytecode_c(store));
  } else if (bytecode_op(store) == OP_TSETV && bytecode_a(store) == slot &&
             !local_name(outer, index, bytecode_c(store))) {
    /* Past 256 constants, a field's name goes through a slot. */
    uint32_t key = bytecode_at(outer, writer_of(outer, index, bytecode_c(store)));
    if (bytecode_op(key) == OP_KSTR) add_field(name, outer, index, inner, bytecode_d(key));
  }
}

/* Calls `visit` for every function within `outer`, at any depth, with a name such as "M.parse" or
 * "Point:move", or "" if it has none. Reads the VM's memory directly. */
static void declarations_each(const struct vm_function *outer,
                              void (*visit)(void *context, const struct vm_function *function,
                                            const char *name),
                              void *context) {
  struct buffer name = {0};
  for (uint32_t index = 1; index + 1 < outer->prototype.bytecode_count; index++) {
    uint32_t bytecode = bytecode_at(outer, index);
    struct vm_function inner;
    if (bytecode_op(bytecode) != OP_FNEW ||
        !function_read(NULL, constant(outer, bytecode_d(bytecode)), &inner))
      continue;
    buffer_reset(&name);
    find_name(&name, outer, index, &inner);
    visit(context, &inner, buffer_string(&name));
    declarations_each(&inner, visit, context);
  }
  buffer_free(&name);
}

/* ---- Names and sources by function ---- */

enum { DECLARED_BYTES = 1 << 20, BYTECODE_MARK = 0x1b };

/* What is known of the functions of the chunks seen lately, in two generations, of which the older
 * is dropped when the newer is full. Under LOCK_HOSTS. */
struct declaration {
  uint64_t source; /* 0 if only the name is known */
  char name[];
};
static struct generation {
  struct map by_id; /* 1 + an offset into `declarations` */
  struct buffer declarations;
} newer, older;

struct chunk {
  struct text name;
  uint64_t source;
  uint64_t wanted; /* the id of a function */
  bool has_wanted;
};

static void store(uint64_t id, uint64_t source, const char *name) {
  if (newer.declarations.size > DECLARED_BYTES || newer.declarations.failed) {
    map_free(&older.by_id);
    buffer_free(&older.declarations);
    older = newer;
    newer = (struct generation){0};
  }
  size_t offset = newer.declarations.size, size = (strlen(name) + SLOT) / SLOT * SLOT;
  struct declaration *declaration = buffer_extend(&newer.declarations, sizeof *declaration + size);
  if (declaration && map_put(&newer.by_id, id, offset + 1)) {
    declaration->source = source;
    memcpy(declaration->name, name, strlen(name));
  }
}

static void declare(void *context, const struct vm_function *function, const char *name) {
  const struct chunk *chunk = context;
  uint64_t id = function_id_in(NULL, function, chunk->name);
  lock(LOCK_HOSTS);
  /* With no source, it may only have been loaded again, which tells nothing new. */
  if (chunk->source || !map_get(&newer.by_id, id)) store(id, chunk->source, name);
  unlock(LOCK_HOSTS);
}

/* Sets `name`, and returns the source's id or 0. */
static uint64_t find_declaration(uint64_t id, struct buffer *name) {
  lock(LOCK_HOSTS);
  const struct generation *generation = map_get(&newer.by_id, id) ? &newer : &older;
  uint64_t offset = map_get(&generation->by_id, id), source = 0;
  buffer_reset(name);
  if (offset) {
    const struct declaration *found =
        (const struct declaration *)(generation->declarations.data + offset - 1);
    buffer_add_string(name, found->name);
    source = found->source;
  }
  unlock(LOCK_HOSTS);
  return source;
}

void names_note_chunk(lua_State *L, const struct vm_function *function, uint64_t source) {
  struct text name = string_text(NULL, function->prototype.chunk_name);
  struct chunk chunk = {
      .name = {name.data, name.size < CHUNK_NAME_MAX ? name.size : CHUNK_NAME_MAX}};
  if (source == function->prototype.chunk_name && name.size <= CHUNK_NAME_MAX)
    return; /* a request carries all of it */
  texts_note_chunk(chunk.name, function, source);
  if (source) return;
  texts_note_search_path(L);
  /* A file may be changed or gone by the time that its names are wanted. */
  declarations_each(function, declare, &chunk);
}

static void check_for_wanted(void *context, const struct vm_function *function, const char *name) {
  (void)name;
  struct chunk *chunk = context;
  chunk->has_wanted |= function_id_in(NULL, function, chunk->name) == chunk->wanted;
}

/* One state parses all the texts of a batch. Making and closing one maps memory, which holds up the
 * program's threads. */
static lua_State *parser;

/* A literal such as 1LL makes the parser open the FFI. Releases before 2024 go on using its tables,
 * but keep them from the collector only if there is a table of loaded modules. */
static int prepare_parser(lua_State *L) {
  lua.createtable(L, 0, 1);
  lua.setfield(L, LUA_REGISTRY, "_LOADED");
  return 0;
}

static lua_State *open_parser(void) {
  lua_State *L = lua.newstate();
  if (!L || lua.cpcall(L, prepare_parser, NULL) == 0) return L;
  lua.close(L);
  return NULL;
}

/* The result lasts until the next call. */
static bool compile(struct text text, struct vm_function *top) {
  if (!text.size || *text.data == BYTECODE_MARK) return false;
  if (!parser) parser = open_parser();
  if (!parser) return false;
  lua.settop(parser, 0);
  return lua.loadbuffer(parser, text.data, text.size, "=") == 0 &&
         function_read(NULL, (uintptr_t)lua.topointer(parser, -1), top);
}

/* Returns whether `text` is the source of the function wanted. */
static bool try_source(void *context, struct text text, const char *path) {
  struct chunk *chunk = context;
  struct vm_function top;
  if (!compile(text, &top)) return false;
  check_for_wanted(chunk, &top, "");
  declarations_each(&top, check_for_wanted, chunk);
  if (!chunk->has_wanted) return false;
  chunk->source = source_id_at(text, path);
  source_report(chunk->source, text, path);
  declare(chunk, &top, "");
  declarations_each(&top, declare, chunk);
  return true;
}

/* A function of stripped bytecode is known by its code and constants alone. So it gets a name and
 * a place only from a text that has exactly one like it, and only if it is not trivial. */
struct stripped_search {
  struct text chunk_name;
  struct record_function *function;
  struct buffer *name;
  struct lj_prototype found;
  size_t count;
};

static void check_as_stripped(void *context, const struct vm_function *function, const char *name) {
  struct stripped_search *search = context;
  struct vm_function bare = *function;
  bare.prototype.first_line = bare.prototype.line_count = 0;
  bare.prototype.lines = 0;
  if (function_id_in(NULL, &bare, search->chunk_name) != search->function->id) return;
  search->count++;
  search->found = function->prototype;
  buffer_reset(search->name);
  buffer_add_string(search->name, name);
}

static bool try_stripped(void *context, struct text text, const char *path) {
  enum { LEAST_BYTECODES = 6 };
  struct stripped_search *search = context;
  struct vm_function top;
  if (!compile(text, &top)) return false;
  search->count = 0;
  check_as_stripped(search, &top, MAIN_CHUNK);
  declarations_each(&top, check_as_stripped, search);
  if (search->count != 1 || search->found.bytecode_count < LEAST_BYTECODES) {
    buffer_reset(search->name);
    return search->count > 0; /* the text is not wrong, though it tells nothing */
  }
  function_set_lines(search->function, &search->found);
  search->function->source = source_id_at(text, path);
  source_report(search->function->source, text, path);
  return true;
}

static void answer(const struct record *message) {
  const struct name_request *request = (const struct name_request *)message;
  struct record_function function = request->function;
  struct chunk chunk = {{request->chunk_name, request->name_size}, .wanted = function.id};
  struct buffer name = {0}, records = {0};
  uint64_t source = find_declaration(chunk.wanted, &name),
           key = hash_word(RECORD_FUNCTION, chunk.wanted);
  bool has_source = source && source_refresh(source);
  /* What is known to have no source is not searched for again. */
  if (!report_refresh(key) || (source && !has_source)) {
    if (!function.line)
      texts_search(chunk.name, try_stripped,
                   &(struct stripped_search){chunk.name, &function, .name = &name});
    else if (has_source)
      function.source = source;
    else if (texts_search(chunk.name, try_source, &chunk))
      function.source = find_declaration(chunk.wanted, &name);
    char file[FUNCTION_TEXT_MAX];
    record_add_function(&records, function, buffer_text(&name), chunk_file(chunk.name, file));
    report_retained(key, RETAIN_WHILE_ROOM, &records);
  }
  buffer_free(&name);
  buffer_free(&records);
}

void names_answer(void) {
  queue_drain(&name_requests, answer);
  if (parser) lua.close(parser);
  parser = NULL;
}
