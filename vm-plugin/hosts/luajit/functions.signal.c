#include "vm-plugin/hosts/luajit/functions.h"

#include "protocol/base/fixed_writer.h"

enum {
  CACHED_FUNCTIONS = 16384,
  HASHED_BYTES = 2048, /* of each part of a function */
  HASHED_STRINGS = 32,
  HASHED_STRING_BYTES = 32,
  QUOTED_MAX = 80,
  HASH_DIGITS = 6
};

QUEUE(name_requests, 1 << 20);

/* Lua functions by the address of their prototype, and built-ins by their number. */
static struct cache_entry lua_cache[CACHED_FUNCTIONS], builtin_cache[WORDS_MAX];

static struct cache_entry *entry_of(uint64_t prototype) {
  return &lua_cache[hash_word(0, prototype) % CACHED_FUNCTIONS];
}

void function_forget(uint64_t prototype) { cache_forget(entry_of(prototype)); }

static uint64_t hash_memory(struct memory *memory, uint64_t hash, uint64_t address, size_t size) {
  char bytes[HASHED_BYTES];
  if (size > sizeof bytes) size = sizeof bytes;
  return size && vm_read(memory, address, bytes, size) ? hash_bytes(hash, bytes, size) : hash;
}

/* The VM rewrites headers, loops and returns in place as it compiles, so those are left out. */
static uint64_t hash_bytecode(struct memory *memory, uint64_t hash,
                              const struct vm_function *function) {
  uint32_t bytecode[HASHED_BYTES / sizeof(uint32_t)];
  size_t count = function->prototype.bytecode_count;
  if (count > sizeof bytecode / sizeof *bytecode) count = sizeof bytecode / sizeof *bytecode;
  vm_read(memory, function_bytecode(function), bytecode, count * sizeof *bytecode);
  for (size_t i = 0; i < count; i++)
    if (bytecode_op(bytecode[i]) < OP_ITERC) hash = hash_word(hash, bytecode[i]);
  return hash;
}

static uint64_t hash_prototype(struct memory *memory, const struct vm_function *function) {
  const struct lj_prototype *prototype = &function->prototype;
  uint64_t hash = hash_word((uint32_t)prototype->first_line, (uint32_t)prototype->line_count);
  hash = hash_bytecode(memory, hash_word(hash, prototype->bytecode_count), function);
  hash = hash_memory(memory, hash, prototype->constants, (size_t)prototype->number_count * SLOT);
  /* The lines and the names of variables come last in a prototype. */
  if (prototype->lines)
    hash = hash_memory(memory, hash, prototype->lines,
                       function->address + prototype->size - prototype->lines);
  for (uint64_t i = 0; i < prototype->object_count && i < HASHED_STRINGS; i++) {
    uint64_t object = prototype_object(memory, prototype, i);
    if (object_type(memory, object) != TYPE_STRING) continue;
    struct text string = string_text(memory, object);
    hash = hash_memory(memory, hash_word(hash, string.size), (uintptr_t)string.data,
                       string.size < HASHED_STRING_BYTES ? string.size : HASHED_STRING_BYTES);
  }
  return hash;
}

uint64_t function_id_in(struct memory *memory, const struct vm_function *function,
                        struct text chunk_name) {
  uint64_t hash =
      function->builtin == BUILTIN_LUA ? hash_prototype(memory, function) : function->builtin;
  return hash_bytes(hash, chunk_name.data, chunk_name.size) | 1;
}

static struct text read_chunk_name(struct memory *memory, const struct vm_function *function,
                                   char name[CHUNK_NAME_MAX]) {
  struct text whole = string_text(memory, function->prototype.chunk_name);
  size_t size = whole.size < CHUNK_NAME_MAX ? whole.size : CHUNK_NAME_MAX;
  if (!vm_read(memory, (uintptr_t)whole.data, name, size)) size = 0;
  return (struct text){name, size};
}

/* A string that is loaded without a name is its own name. Code that holds any data has a string, a
 * call, a table, an assignment, a comment or a `return`. */
static bool may_be_code(struct text name) {
  if (name.size > QUOTED_MAX) return true;
  for (const char *at = name.data, *end = at + name.size; at < end; at++) {
    for (const char *mark = "\"'[({="; *mark; mark++)
      if (*at == *mark) return true;
    if ((unsigned char)*at < ' ' || (end - at >= 2 && memcmp(at, "--", 2) == 0) ||
        (end - at >= 6 && memcmp(at, "return", 6) == 0))
      return true;
  }
  return false;
}

struct text chunk_file(struct text name, char file[FUNCTION_TEXT_MAX]) {
  if (name.size && (*name.data == '@' || *name.data == '='))
    return (struct text){name.data + 1,
                         name.size > FUNCTION_TEXT_MAX ? FUNCTION_TEXT_MAX : name.size - 1};
  struct fixed_writer writer = fixed_writer_over(file, FUNCTION_TEXT_MAX);
  fixed_write_string(&writer, "[string ");
  if (may_be_code(name)) {
    uint64_t hash = hash_bytes(0, name.data, name.size);
    for (int i = 0; i < HASH_DIGITS; i++)
      fixed_write(&writer, &"0123456789abcdef"[hash >> 4 * i & 15], 1);
  } else {
    fixed_write_string(&writer, "\"");
    fixed_write(&writer, name.data, name.size);
    fixed_write_string(&writer, "\"");
  }
  fixed_write_string(&writer, "]");
  return fixed_written(&writer);
}

/* It may have been stripped of its lines. */
static bool has_source(const struct vm_function *function) {
  return function->builtin == BUILTIN_LUA && function->prototype.first_line >= 0;
}

static struct function_summary summarize(struct memory *memory, const struct vm_function *function,
                                         struct function_scratch *scratch) {
  const struct lj_prototype *prototype = &function->prototype;
  struct function_summary summary = {.name = text_of(""), text_of(""), text_of("")};
  if (function->builtin != BUILTIN_LUA) {
    summary.name = text_of(layout.words[WORDS_BUILTIN][function->builtin]);
    return summary;
  }
  summary.chunk_name = read_chunk_name(memory, function, scratch->request.chunk_name);
  if (prototype->first_line < 0) /* a built-in that is written in Lua */
    summary.name = summary.chunk_name;
  else
    summary.file = chunk_file(summary.chunk_name, scratch->file);
  if (has_source(function) && prototype->lines) {
    if (prototype->first_line == 0) summary.name = text_of(MAIN_CHUNK);
    function_set_lines(&summary.fixed, prototype);
  }
  return summary;
}

/* The request already holds the chunk's name. */
static bool request_name(struct name_request *request, const struct function_summary *summary) {
  request->function = summary->fixed;
  request->name_size = summary->chunk_name.size;
  return queue_send(&name_requests, &request->header,
                    offsetof(struct name_request, chunk_name) + request->name_size);
}

/* Tells a prototype from an earlier one at its address, without reading all of it. */
static uint64_t fingerprint_of(struct memory *memory, const struct vm_function *function) {
  const struct lj_prototype *prototype = &function->prototype;
  uint32_t serial = string_serial(memory, prototype->chunk_name);
  uint64_t hash = hash_word(function->address, (uint64_t)serial << 32 | prototype->size);
  return hash ^ (prototype->chunk_name + ((uint64_t)prototype->first_line << 40));
}

static struct cache_key key_of(struct memory *memory, const struct vm_function *function,
                               uint64_t now) {
  return function->builtin == BUILTIN_LUA
             ? cache_key(entry_of(function->address), fingerprint_of(memory, function), now)
             : cache_key(&builtin_cache[function->builtin], 0, now);
}

/* Gives the summary its id, and returns that. */
static uint64_t announce(struct memory *memory, const struct vm_function *function,
                         struct cache_key key, struct function_summary *summary,
                         struct function_scratch *scratch) {
  summary->fixed.id = function_id_in(memory, function, summary->chunk_name);
  if (function_announce(summary->fixed, summary->name, summary->file, key.now) &&
      (!has_source(function) || request_name(&scratch->request, summary)))
    cache_put(key, summary->fixed.id);
  return summary->fixed.id;
}

uint64_t function_id(struct memory *memory, const struct vm_function *function, uint64_t now,
                     struct function_scratch *scratch) {
  struct cache_key key = key_of(memory, function, now);
  uint64_t id = cache_get(key);
  if (id) return id;
  struct function_summary summary = summarize(memory, function, scratch);
  return announce(memory, function, key, &summary, scratch);
}

struct function_summary function_describe(const struct vm_function *function, uint64_t now,
                                          struct function_scratch *scratch) {
  struct cache_key key = key_of(NULL, function, now);
  struct function_summary summary = summarize(NULL, function, scratch);
  summary.fixed.id = cache_get(key);
  if (!summary.fixed.id) announce(NULL, function, key, &summary, scratch);
  return summary;
}
