#include "vm-plugin/hosts/hotspot/methods.h"

#include "vm-plugin/hosts/hotspot/names.h"

enum { HAS_LINES = 1, LINES_END = 0, LINES_LONG_STEP = 0xff, FIRST_WITH_UNSIGNED5 = 20 };
enum { KNOWN_PLACES = 1 << 14, KNOWN_FUNCTIONS = 1 << 13 };

/* ---- The line table, which follows the bytecodes: steps in index and line ---- */

struct byte_reader {
  struct memory *memory;
  uint64_t at;
};

static uint8_t next_byte(struct byte_reader *reader) {
  return memory_u8(reader->memory, reader->at++);
}

/* Up to five bytes of six bits each, and the sign in the lowest bit. Newer releases avoid zeros. */
static int32_t next_number(struct byte_reader *reader) {
  uint32_t excess = field_of(0, hotspot.version) >= FIRST_WITH_UNSIGNED5, sum = 0;
  for (unsigned shift = 0; shift <= 24; shift += 6) {
    uint32_t byte = next_byte(reader);
    sum += (byte - excess) << shift;
    if (byte < 192) break;
  }
  return (int32_t)(sum >> 1 ^ -(sum & 1));
}

/* Returns the line of the bytecode at `wanted`, or 0. The steps need not ascend. */
static uint32_t read_lines(struct byte_reader reader, uint64_t wanted, struct method_facts *facts) {
  uint32_t index = 0, line = 0, best_index = 0, best = 0;
  for (unsigned left = UINT16_MAX, step; left-- && (step = next_byte(&reader)) != LINES_END;) {
    index += step == LINES_LONG_STEP ? (uint32_t)next_number(&reader) : step >> 3;
    line += step == LINES_LONG_STEP ? (uint32_t)next_number(&reader) : step & 7;
    method_add_line(facts, line);
    if (index <= wanted && index >= best_index) best_index = index, best = line;
  }
  return best;
}

/* ---- Names ---- */

static struct text read_symbol(struct memory *memory, uint64_t symbol, char *room) {
  struct text text = {room, guarded_field(memory, symbol, hotspot.symbol_length)};
  text = text_cut(text, METHOD_TEXT_MAX);
  return memory_read(memory, symbol + hotspot.symbol_text.at, room, text.size) ? text : text_of("");
}

static struct text read_constant(struct memory *memory, uint64_t pool, uint64_t index, char *room) {
  uint64_t slot = pool + hotspot.pool_size + index * sizeof pool;
  return index ? read_symbol(memory, memory_u64(memory, slot) & ~UINT64_C(1), room) : text_of("");
}

struct text method_own_name(struct memory *memory, uint64_t method, char *room) {
  uint64_t body = guarded_field(memory, method, hotspot.method_body);
  return read_constant(memory, guarded_field(memory, body, hotspot.body_pool),
                       guarded_field(memory, body, hotspot.body_name), room);
}

struct reading {
  char room[4][METHOD_TEXT_MAX];
  struct method_name name;
};

static uint64_t bytecode_index(uint64_t body, uint64_t bytecode) {
  return bytecode - body - hotspot.body_size;
}

bool method_has_bytecode(struct memory *memory, uint64_t method, uint64_t bytecode) {
  uint64_t body = guarded_field(memory, method, hotspot.method_body);
  return bytecode_index(body, bytecode) < guarded_field(memory, body, hotspot.body_code_size);
}

/* A wild pointer must not bring text from the heap into a profile. So a method must have the
 * virtual table of one of the JVM's classes, or of its copy in a class archive, and so must its
 * constant pool. And it must have a signature. */
static bool has_virtual_table(struct memory *memory, uint64_t object) {
  return is_in_libjvm(memory_u64(memory, memory_u64(memory, object)));
}

static bool read_method(struct memory *memory, uint64_t method, uint64_t bytecode,
                        struct reading *reading, uint32_t *line) {
  uint64_t body = guarded_field(memory, method, hotspot.method_body);
  uint64_t pool = guarded_field(memory, body, hotspot.body_pool);
  uint64_t class = guarded_field(memory, pool, hotspot.pool_class);
  if (!has_virtual_table(memory, method) || !has_virtual_table(memory, pool)) return false;
  uint64_t file = guarded_field(memory, pool, hotspot.pool_file) |
                  guarded_field(memory, class, hotspot.class_file);
  char(*room)[METHOD_TEXT_MAX] = reading->room;
  struct method_facts facts = {
      read_symbol(memory, guarded_field(memory, class, hotspot.class_name), room[0]),
      method_own_name(memory, method, room[1]),
      read_constant(memory, pool, guarded_field(memory, body, hotspot.body_signature), room[2]),
      read_constant(memory, pool, file, room[3]),
      0,
      0};
  if (!facts.class_name.size || !facts.name.size || !text_has_prefix(facts.signature, "("))
    return false;
  uint64_t size = guarded_field(memory, body, hotspot.body_code_size);
  uint64_t index = bytecode_index(body, bytecode);
  *line = 0;
  if (guarded_field(memory, body, hotspot.body_flags) & HAS_LINES)
    *line =
        read_lines((struct byte_reader){memory, body + hotspot.body_size + size}, index, &facts);
  if (index >= size) *line = 0;
  method_name(&facts, &reading->name);
  return true;
}

/* ---- Frames ---- */

/* A class that runs now is unloaded only by a collection that has yet to begin. Until one does,
 * its methods' addresses stand for nothing else. */
static uint64_t collections(void) {
  uint64_t heap = field_of(0, hotspot.java_heap);
  return heap ? field_of(heap, hotspot.collections) : 0;
}

/* Returns the function's id with the line above it, or 0. */
static uint64_t find_place(struct walk *walk, uint64_t method, uint64_t bytecode) {
  static struct cache_entry places[KNOWN_PLACES], functions[KNOWN_FUNCTIONS];
  /* Both caches expire together, so a known place always has a function that the streams know. */
  uint64_t now = walk->sample.header.time, period = now / ANNOUNCEMENT_LIFE;
  uint64_t hash = hash_word(hash_word(0, method), bytecode);
  struct cache_key key = cache_key(&places[hash % KNOWN_PLACES],
                                   hash_word(hash_word(hash, collections()), period), now);
  uint64_t place = cache_get(key);
  if (place) return place;

  struct reading reading;
  uint32_t line;
  if (!read_method(&walk->memory, method, bytecode, &reading, &line)) return 0;
  const struct method_name *name = &reading.name;
  uint64_t id = name->function.id;
  place = (uint64_t)line << FUNCTION_ID_BITS | id;
  struct cache_key told =
      cache_key(&functions[id / 2 % KNOWN_FUNCTIONS], hash_word(id, period), now);
  if (!cache_get(told)) {
    if (!function_announce(name->function, name->name, name->file, now)) return place;
    cache_put(told, id);
  }
  cache_put(key, place);
  return place;
}

bool method_frame(struct walk *walk, uint64_t method, uint64_t bytecode, struct frame *frame) {
  uint64_t place = find_place(walk, method, bytecode);
  *frame = (struct frame){place % (UINT64_C(1) << FUNCTION_ID_BITS),
                          (uint32_t)(place >> FUNCTION_ID_BITS), FRAME_GUEST, 0};
  return place;
}
