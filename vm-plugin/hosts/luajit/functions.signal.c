#include "vm-plugin/hosts/luajit/functions.h"

#include "protocol/base/fixed_writer.h"
#include "protocol/base/hash.h"
#include "vm-plugin/output/sink.h"

enum {
  KNOWN_FUNCTIONS = 16384,
  REQUEST_BYTES = 1 << 20,
  SHAPE_BYTES = 2048, /* of each part of a function */
  SHAPE_STRINGS = 32,
  SHAPE_STRING_BYTES = 32,
  QUOTED_MAX = 80,
  HASH_DIGITS = 6
};

static struct ring_positions request_positions;
static _Alignas(uint64_t) char request_bytes[REQUEST_BYTES];
const struct ring name_requests = {&request_positions, request_bytes, REQUEST_BYTES};

/* By address, and shared without a lock: an entry torn by two writers fails its check. */
static struct known {
  _Atomic uint64_t check, id, announced;
} known_functions[KNOWN_FUNCTIONS + WORDS_MAX];

static struct known *known_at(uint64_t prototype) {
  return &known_functions[hash_word(0, prototype) % KNOWN_FUNCTIONS];
}

void function_forget(uint64_t prototype) {
  if (known_at(prototype)->check) known_at(prototype)->check = 0;
}

static uint64_t hash_memory(struct memory *memory, uint64_t hash, uint64_t address, size_t size) {
  char bytes[SHAPE_BYTES];
  if (size > sizeof bytes) size = sizeof bytes;
  return size && vm_read(memory, address, bytes, size) ? hash_bytes(hash, bytes, size) : hash;
}

/* The VM rewrites headers, loops and returns in place as it compiles, so those are left out. */
static uint64_t hash_bytecode(struct memory *memory, uint64_t hash,
                              const struct function *function) {
  uint32_t bytecode[SHAPE_BYTES / sizeof(uint32_t)];
  size_t count = function->prototype.bytecode_count;
  if (count > sizeof bytecode / sizeof *bytecode) count = sizeof bytecode / sizeof *bytecode;
  vm_read(memory, function_bytecode(function), bytecode, count * sizeof *bytecode);
  for (size_t i = 0; i < count; i++)
    if (bytecode_op(bytecode[i]) < OP_ITERC) hash = hash_word(hash, bytecode[i]);
  return hash;
}

uint64_t function_shape(struct memory *memory, const struct function *function) {
  const struct lj_prototype *prototype = &function->prototype;
  uint64_t hash = hash_word((uint32_t)prototype->first_line, (uint32_t)prototype->line_count);
  hash = hash_bytecode(memory, hash_word(hash, prototype->bytecode_count), function);
  hash = hash_memory(memory, hash, prototype->constants, (size_t)prototype->number_count * SLOT);
  /* The lines and the names of variables come last in a prototype. */
  if (prototype->lines)
    hash = hash_memory(memory, hash, prototype->lines,
                       function->address + prototype->size - prototype->lines);
  for (uint64_t i = 1; i <= prototype->object_count && i <= SHAPE_STRINGS; i++) {
    uint64_t object = vm_u64(memory, prototype->constants - i * SLOT);
    struct lj_string string;
    if (vm_read(memory, object, &string, sizeof string) && string.type == TYPE_STRING)
      hash = hash_memory(memory, hash_word(hash, string.size), object + sizeof string,
                         string.size < SHAPE_STRING_BYTES ? string.size : SHAPE_STRING_BYTES);
  }
  return hash;
}

uint64_t function_id_of(uint64_t shape, struct text chunk_name) {
  return hash_bytes(shape, chunk_name.data, chunk_name.size) | 1;
}

struct text function_chunk_name(struct memory *memory, const struct function *function,
                                struct function_scratch *scratch) {
  uint64_t address = function->prototype.chunk_name;
  size_t size = vm_u32(memory, address + offsetof(struct lj_string, size));
  if (size > CHUNK_NAME_MAX) size = CHUNK_NAME_MAX;
  if (!vm_read(memory, address + sizeof(struct lj_string), scratch->chunk_name, size)) size = 0;
  return (struct text){scratch->chunk_name, size};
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

struct text chunk_file(struct text name, char file[FILE_NAME_MAX]) {
  if (name.size && (*name.data == '@' || *name.data == '='))
    return (struct text){name.data + 1, name.size > FILE_NAME_MAX ? FILE_NAME_MAX : name.size - 1};
  struct fixed_writer writer = fixed_writer_over(file, FILE_NAME_MAX);
  fixed_write(&writer, "[string ", strlen("[string "));
  if (may_be_code(name)) {
    uint64_t hash = hash_bytes(0, name.data, name.size);
    for (int i = 0; i < HASH_DIGITS; i++)
      fixed_write(&writer, &"0123456789abcdef"[hash >> 4 * i & 15], 1);
  } else {
    fixed_write(&writer, "\"", 1);
    fixed_write(&writer, name.data, name.size);
    fixed_write(&writer, "\"", 1);
  }
  fixed_write(&writer, "]", 1);
  return (struct text){file, (size_t)(writer.at - file)};
}

static bool has_source(const struct function *function) {
  return function->builtin == BUILTIN_LUA && function->prototype.lines &&
         function->prototype.first_line >= 0;
}

const struct record *function_record(struct memory *memory, const struct function *function,
                                     uint64_t id, uint64_t now, struct function_scratch *scratch) {
  const struct lj_prototype *prototype = &function->prototype;
  struct record_function record = {{.kind = RECORD_FUNCTION, .time = now}, .id = id};
  struct text name = text_of(""), file = name;
  if (function->builtin != BUILTIN_LUA) {
    name = text_of(layout.words[WORDS_BUILTIN][function->builtin]);
  } else if (prototype->first_line < 0) { /* a built-in that is written in Lua */
    name = function_chunk_name(memory, function, scratch);
  } else {
    file = chunk_file(function_chunk_name(memory, function, scratch), scratch->file);
  }
  if (has_source(function)) {
    if (prototype->first_line == 0) name = text_of("main chunk");
    record.line = prototype->first_line ? (uint32_t)prototype->first_line : 1;
    record.last_line = (uint32_t)(prototype->first_line + prototype->line_count);
  }
  struct fixed_writer writer = fixed_writer_over(scratch->record, sizeof scratch->record);
  fixed_write(&writer, &record, sizeof record);
  fixed_write_text(&writer, name);
  fixed_write_text(&writer, file);
  return fixed_writer_finish(&writer);
}

static bool request_name(const struct record_function *function, uint64_t shape,
                         struct text chunk_name, struct function_scratch *scratch) {
  struct name_request request = {.shape = shape, function->line, function->last_line};
  struct fixed_writer writer = fixed_writer_over(scratch->record, sizeof scratch->record);
  fixed_write(&writer, &request, sizeof request);
  fixed_write_text(&writer, chunk_name);
  const struct record *record = fixed_writer_finish(&writer);
  return record && ring_write(&name_requests, record, record->size, false, 0);
}

/* Tells a prototype from an earlier one at its address, without reading all of it. */
static uint64_t glance(struct memory *memory, const struct function *function) {
  const struct lj_prototype *prototype = &function->prototype;
  uint32_t serial = vm_u32(memory, prototype->chunk_name + offsetof(struct lj_string, serial));
  uint64_t hash = hash_word(function->address, (uint64_t)serial << 32 | prototype->size);
  return hash_word(hash, prototype->chunk_name + ((uint64_t)prototype->first_line << 40));
}

uint64_t function_id(struct memory *memory, const struct function *function, uint64_t now,
                     struct function_scratch *scratch) {
  bool is_lua = function->builtin == BUILTIN_LUA;
  struct known *known =
      is_lua ? known_at(function->address) : &known_functions[KNOWN_FUNCTIONS + function->builtin];
  uint64_t key = hash_word(is_lua ? glance(memory, function) : 0, output_epoch);
  uint64_t id = atomic_load_explicit(&known->id, memory_order_relaxed);
  uint64_t announced = atomic_load_explicit(&known->announced, memory_order_relaxed);
  if (atomic_load_explicit(&known->check, memory_order_relaxed) == (key ^ id) + announced &&
      now < announced + ANNOUNCEMENT_LIFE)
    return id;

  uint64_t shape = is_lua ? function_shape(memory, function) : function->builtin;
  struct text chunk_name = is_lua ? function_chunk_name(memory, function, scratch) : text_of("");
  id = function_id_of(shape, chunk_name);
  const struct record *record = function_record(memory, function, id, now, scratch);
  if (!record || !sinks_announce(record)) return id;
  if (has_source(function) &&
      !request_name((const struct record_function *)record, shape, chunk_name, scratch))
    return id;
  known->id = id;
  known->announced = now;
  known->check = (key ^ id) + now;
  return id;
}
