#include "vm-plugin/hosts/cpython/objects.h"

#include "protocol/base/containers.h"
#include "protocol/base/fixed_writer.h"

enum { SHORT_TEXT = 32 };

struct cpython cpython;

bool cpython_c_string_is(struct memory *memory, uint64_t address, const char *text) {
  char found[SHORT_TEXT];
  size_t size = strlen(text) + 1;
  return size <= sizeof found && memory_read(memory, address, found, size) &&
         memcmp(found, text, size) == 0;
}

/* ---- Strings ---- */

enum { STRING_SUBCLASS = 1 << 28, IS_COMPACT = 8, IS_ASCII = 16, CHARACTER_SIZE = 7 };
enum { ESCAPES_START = 0xdc80, ESCAPES_END = 0xdd00, PIECE = 128 };

/* What follows the header. */
struct string_head {
  uint64_t length, hash;
  uint32_t state;
};

static struct text read_characters(struct memory *memory, uint64_t address, uint64_t bytes,
                                   size_t width, char *room, size_t size) {
  struct fixed_writer writer = fixed_writer_over(room, size);
  for (uint64_t done = 0; done < bytes && !writer.failed; done += PIECE) {
    char piece[PIECE];
    size_t count = minimum(bytes - done, PIECE);
    if (!memory_read(memory, address + done, piece, count)) return (struct text){0};
    for (size_t at = 0; at < count; at += width) {
      uint32_t character = 0;
      memcpy(&character, piece + at, width);
      if (character >= ESCAPES_START && character < ESCAPES_END)
        fixed_write(&writer, &(uint8_t){(uint8_t)character}, 1);
      else
        fixed_write_character(&writer, character);
    }
  }
  return fixed_written(&writer);
}

struct text cpython_string_read(struct memory *memory, uint64_t object, char *room, size_t size) {
  uint64_t type = object_type(memory, object), body = object + cpython.header;
  struct string_head head;
  if ((type != cpython.string_type &&
       !(memory_u64(memory, type + cpython.header + TYPE_FLAGS) & STRING_SUBCLASS)) ||
      !memory_read(memory, body, &head, sizeof head))
    return (struct text){0};
  /* The bits for `interned` come first. 3.11 also has a pointer to wide characters, and a length.
   */
  uint32_t state = head.state >> (cpython.is_free_threaded && cpython.minor >= 14 ? 8 : 2);
  uint64_t old = cpython.minor == OLDEST_MINOR ? WORD : 0, ascii = body + sizeof head + old;
  uint64_t others = ascii + 2 * (uint64_t)WORD + old, width = state & CHARACTER_SIZE;
  if (state & IS_COMPACT && state & IS_ASCII) {
    size = minimum(size, head.length);
    return (struct text){!size || memory_read(memory, ascii, room, size) ? room : NULL, size};
  }
  if (width != 1 && width != 2 && width != 4) return (struct text){0};
  return read_characters(memory, state & IS_COMPACT ? others : memory_u64(memory, others),
                         minimum(head.length, size) * width, width, room, size);
}

/* ---- Attributes ---- */

enum { KEYS_GENERAL = 0, INDEX_BITS_MOST = 16, ATTRIBUTES_MOST = 256 };
enum { DICTIONARY_KEYS = 16, DICTIONARY_VALUES = 24 }; /* from the end of the header */

/* A PyDictKeysObject. There follow an index, and then the entries: a hash if the kind is
 * KEYS_GENERAL, a key and a value. */
struct dictionary_keys {
  uint64_t references;
  uint8_t size_bits, index_bits, kind;
  uint32_t version;
  uint64_t usable, count;
};

/* If `values` is not 0, it has the values in place of the entries. */
struct attributes {
  uint64_t keys, values;
};

/* An instance has a dictionary only once something has asked for it. Until then it has just the
 * values, which belong to keys in its class. The pointers lie before the object. */
static struct attributes attributes_of(struct memory *memory, uint64_t object) {
  uint64_t type = object_type(memory, object), values;
  uint64_t dictionary = memory_u64(memory, object - (cpython.is_free_threaded ? WORD : 3 * WORD));
  if (cpython.minor == OLDEST_MINOR) {
    values = memory_u64(memory, object - 4 * (uint64_t)WORD);
  } else if (cpython.minor == 12) {
    values = dictionary + 1;
    if (dictionary % 2) dictionary = 0;
  } else {
    values = object + memory_u64(memory, type + cpython.header + TYPE_BASIC_SIZE);
  }
  uint64_t body = dictionary + cpython.header;
  uint64_t keys =
      memory_u64(memory, dictionary ? body + DICTIONARY_KEYS : type + cpython.shared_keys);
  if (dictionary) values = memory_u64(memory, body + DICTIONARY_VALUES);
  return (struct attributes){keys, values && cpython.minor >= 13 ? values + WORD : values};
}

static bool string_is(struct memory *memory, uint64_t object, const char *text) {
  char room[SHORT_TEXT];
  return text_equals(cpython_string_read(memory, object, room, sizeof room), text_of(text));
}

uint64_t cpython_instance_attribute(struct memory *memory, uint64_t object, const char *name,
                                    _Atomic uint64_t *key) {
  struct attributes attributes = attributes_of(memory, object);
  struct dictionary_keys keys;
  memory_read(memory, attributes.keys, &keys, sizeof keys);
  if (keys.index_bits > INDEX_BITS_MOST) return 0;
  uint64_t step = (keys.kind == KEYS_GENERAL ? 3 : 2) * (uint64_t)WORD;
  uint64_t first =
      attributes.keys + sizeof keys + (1U << keys.index_bits) + step - 2 * (uint64_t)WORD;
  for (int is_guessing = 1; is_guessing >= 0; is_guessing--)
    for (size_t i = 0; i < minimum(keys.count, ATTRIBUTES_MOST); i++) {
      uint64_t entry = first + i * step, its = memory_u64(memory, entry);
      if ((is_guessing && its != *key) || !string_is(memory, its, name)) continue;
      *key = its;
      return memory_u64(memory, attributes.values ? attributes.values + i * WORD : entry + WORD);
    }
  return 0;
}

/* ---- Contexts ---- */

/* A context has its variables in a trie, of which each level takes five bits of a 32-bit hash. A
 * node has a child for every value of those, or else a bitmap and a pair for each bit that is set:
 * a variable and its value, or 0 and a child. Past the last level, pairs are only listed. */
enum { CONTEXT_TRIE = 8, TRIE_ROOT = 0, NODE_SIZE = 0, NODE_BITMAP = 8, NODE_PAIRS = 16 };
enum { LEVEL_BITS = 5, LEVELS = 8, HASH_BITS = 32, COLLISIONS_MOST = 16 };

struct trie_pair {
  uint64_t variable, value;
};

static struct trie_pair pair_at(struct memory *memory, uint64_t body, uint64_t index) {
  struct trie_pair pair;
  memory_read(memory, body + NODE_PAIRS + index * sizeof pair, &pair, sizeof pair);
  return pair;
}

static uint64_t listed_value(struct memory *memory, uint64_t body, uint64_t variable) {
  for (size_t i = 0; i < minimum(memory_u64(memory, body + NODE_SIZE) / 2, COLLISIONS_MOST); i++)
    if (pair_at(memory, body, i).variable == variable) return pair_at(memory, body, i).value;
  return 0;
}

uint64_t cpython_context_value(struct memory *memory, uint64_t context, uint64_t variable,
                               uint64_t hash) {
  uint64_t trie = memory_u64(memory, context + cpython.header + CONTEXT_TRIE);
  uint64_t node = memory_u64(memory, trie + cpython.header + TRIE_ROOT);
  uint32_t bits = (uint32_t)(hash ^ hash >> HASH_BITS);
  if (bits == UINT32_MAX) bits--;
  for (int level = 0; node && level < LEVELS; level++, bits >>= LEVEL_BITS) {
    uint64_t kind = memory_u64(memory, object_type(memory, node) + cpython.header + TYPE_NAME);
    uint64_t body = node + cpython.header, index = bits % (1U << LEVEL_BITS);
    if (cpython_c_string_is(memory, kind, "hamt_array_node")) {
      node = memory_u64(memory, body + index * WORD);
      continue;
    }
    if (cpython_c_string_is(memory, kind, "hamt_collision_node"))
      return listed_value(memory, body, variable);
    uint32_t bitmap = memory_u32(memory, body + NODE_BITMAP);
    if (!(bitmap >> index & 1)) return 0;
    uint64_t before = 0;
    for (bitmap &= (1U << index) - 1; bitmap; bitmap &= bitmap - 1) before++;
    struct trie_pair pair = pair_at(memory, body, before);
    if (pair.variable) return pair.variable == variable ? pair.value : 0;
    node = pair.value;
  }
  return 0;
}
