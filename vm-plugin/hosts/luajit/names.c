/* Finds the name and source of each function that a sample or a trace has met.
 *
 * A chunk's name proves nothing: the file may have changed, the program may have changed its
 * directory, and `load` takes any name. So each text that might be the source is compiled again, in
 * a Lua state of our own, and counts only if it gives the very function that is running. */
#include "protocol/base/map.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/kit/sources.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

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
  return vm_u64(NULL, function->prototype.constants - (index + 1) * SLOT);
}

static void add_constant(struct buffer *name, const struct vm_function *function, unsigned index) {
  const struct lj_string *string = (const struct lj_string *)constant(function, index);
  buffer_add(name, string + 1, string->size < NAME_MAX_SIZE ? string->size : NAME_MAX_SIZE);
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

/* ---- The texts that might be a chunk's source ----
 *
 * A string that was loaded under its name, the file of that name, or the name itself. */

enum { KEPT_MAX = 2048, KEPT_BYTES = 4 << 20, TRIED_MAX = 32 };

/* A circular list of texts and folders, from which the oldest are dropped. Under LOCK_HOSTS. */
static struct kept {
  uint64_t key; /* of the chunk's name, and of which of the two it is */
  char *text;
  size_t size;
} kept[KEPT_MAX];
static size_t first, end, kept_bytes;

enum kept_kind { KEPT_TEXT, KEPT_FOLDER };

static uint64_t key_of(enum kept_kind kind, struct text chunk_name) {
  return hash_bytes(kind, chunk_name.data, chunk_name.size);
}

/* Keeps a copy of `text`, while there is room. */
static void keep(uint64_t key, struct text text) {
  char *copy = text.size && text.size <= KEPT_BYTES ? malloc(text.size) : NULL;
  if (!copy) return;
  lock(LOCK_HOSTS);
  for (; end - first == KEPT_MAX || kept_bytes + text.size > KEPT_BYTES; first++) {
    kept_bytes -= kept[first % KEPT_MAX].size;
    free(kept[first % KEPT_MAX].text);
  }
  kept[end++ % KEPT_MAX] = (struct kept){key, memcpy(copy, text.data, text.size), text.size};
  kept_bytes += text.size;
  unlock(LOCK_HOSTS);
}

/* Copies the newest entry with that key before `*position`, and moves there. */
static bool find_earlier(uint64_t key, size_t *position, struct buffer *copy) {
  buffer_reset(copy);
  lock(LOCK_HOSTS);
  if (*position > end) *position = end;
  while (*position > first && !copy->size) {
    const struct kept *entry = &kept[--*position % KEPT_MAX];
    if (entry->key == key) buffer_add(copy, entry->text, entry->size);
  }
  unlock(LOCK_HOSTS);
  return copy->size > 0;
}

static bool is_relative_path(struct text chunk_name) {
  return chunk_name.size > 1 && chunk_name.data[0] == '@' && chunk_name.data[1] != '/';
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

static struct text text_of_string(const struct lj_string *string, size_t most) {
  return (struct text){(const char *)(string + 1), string->size < most ? string->size : most};
}

void names_note_chunk(const struct vm_function *function, const struct lj_string *source) {
  const struct lj_string *name = (const struct lj_string *)function->prototype.chunk_name;
  struct chunk chunk = {.name = text_of_string(name, CHUNK_NAME_MAX)};
  if (source == name && name->size <= CHUNK_NAME_MAX) return; /* a request carries all of it */
  char folder[PATH_MAX];
  if (source)
    keep(key_of(KEPT_TEXT, chunk.name), text_of_string(source, SIZE_MAX));
  else if (is_relative_path(chunk.name) && getcwd(folder, sizeof folder))
    keep(key_of(KEPT_FOLDER, chunk.name), text_of(folder));
  /* A file may be changed, gone or in an archive by the time that its names are wanted. */
  if (!source) declarations_each(function, declare, &chunk);
}

static void check_for_wanted(void *context, const struct vm_function *function, const char *name) {
  (void)name;
  struct chunk *chunk = context;
  chunk->has_wanted |= function_id_in(NULL, function, chunk->name) == chunk->wanted;
}

/* One state parses all the texts of a batch. Making and closing one maps memory, which holds up the
 * program's threads. */
static lua_State *parser;

/* Returns whether `text` is the source of the function wanted. */
static bool try_source(struct chunk *chunk, struct text text) {
  if (!text.size || *text.data == BYTECODE_MARK) return false;
  if (!parser) parser = lua.newstate();
  lua_State *L = parser;
  if (!L) return false;
  struct vm_function top;
  bool is_parsed = lua.loadbuffer(L, text.data, text.size, "=") == 0 &&
                   function_read(NULL, (uintptr_t)lua.topointer(L, -1), &top);
  if (is_parsed) {
    check_for_wanted(chunk, &top, "");
    declarations_each(&top, check_for_wanted, chunk);
  }
  if (is_parsed && chunk->has_wanted) {
    chunk->source = source_id(text);
    source_report(chunk->source, text);
    declare(chunk, &top, "");
    declarations_each(&top, declare, chunk);
  }
  lua.settop(L, 0);
  return chunk->has_wanted;
}

static bool try_file(struct chunk *chunk, const char *folder) {
  struct text path = {chunk->name.data + 1, chunk->name.size - 1};
  struct buffer text = {0};
  bool is_found =
      source_read(folder, path, &text, &(struct stat){0}) && try_source(chunk, buffer_text(&text));
  buffer_free(&text);
  return is_found;
}

/* Tries what was kept for the chunk's name, newest first. Returns how many were tried. */
static size_t try_kept(struct chunk *chunk, enum kept_kind kind) {
  struct buffer copy = {0};
  size_t position = SIZE_MAX, tried = 0;
  for (uint64_t key = key_of(kind, chunk->name);
       !chunk->has_wanted && tried < TRIED_MAX && find_earlier(key, &position, &copy); tried++) {
    if (kind == KEPT_TEXT) try_source(chunk, buffer_text(&copy));
    if (kind == KEPT_FOLDER) try_file(chunk, buffer_string(&copy));
  }
  buffer_free(&copy);
  return tried;
}

/* A file whose loading we saw is looked for only in the folder that was current then. For one that
 * was loaded earlier, the first folder and the current one are tried. */
static bool find_source(struct chunk *chunk) {
  try_kept(chunk, KEPT_TEXT);
  if (chunk->has_wanted || !chunk->name.size || *chunk->name.data == '=') return chunk->has_wanted;
  if (*chunk->name.data != '@') return try_source(chunk, chunk->name);
  if (!is_relative_path(chunk->name)) return try_file(chunk, NULL);
  if (try_kept(chunk, KEPT_FOLDER)) return chunk->has_wanted;
  return try_file(chunk, NULL) || try_file(chunk, ".");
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
    if (!has_source) source = find_source(&chunk) ? find_declaration(chunk.wanted, &name) : 0;
    char file[FUNCTION_TEXT_MAX];
    function.source = source;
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
