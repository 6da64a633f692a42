#include "vm-plugin/hosts/squeak/names.h"

#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/kit/functions.h"

enum { KNOWN_FUNCTIONS = 8192, WORD_MAX = 256 };
enum { CLASSES_DEEP = 64, BLOCKS_DEEP = 16 };

/* Slots that every image has, since the VM uses them. */
enum { CLASS_SUPERCLASS = 0, CLASS_METHODS = 1, DICTIONARY_METHODS = 1, DICTIONARY_SELECTORS = 2 };
/* Where a class's name lies depends on the image. It is the first string in this range. */
enum { CLASS_NAME_FIRST = 3, CLASS_NAME_LAST = 8 };
enum { BINDING_VALUE = 1, PROPERTIES_SELECTOR = 1 };
enum { SPUR_BYTE_ARRAY = 50, SPUR_HASH_MASK = 0x3fffff };
enum { CHARACTER_MASK = 0x1fffff }; /* Squeak keeps a language above it */

static struct cache_key key_of(const struct walk *walk, uint64_t fingerprint) {
  static struct cache_entry cache[KNOWN_FUNCTIONS];
  return cache_key(&cache[fingerprint % KNOWN_FUNCTIONS], fingerprint, walk->sample.header.time);
}

static uint64_t announce(struct cache_key key, struct text name) {
  struct record_function function = {.id = function_of_name(name)};
  if (function_announce(function, name, text_of(""), key.now)) cache_put(key, function.id);
  return function.id;
}

uint64_t placeholder_function(struct walk *walk, const char *name) {
  struct cache_key key = key_of(walk, hash_word(0, (uintptr_t)name));
  uint64_t id = cache_get(key);
  return id ? id : announce(key, text_of(name));
}

/* The bytes of Spur's symbols are Latin-1, and its wide ones have 32 bits for a character. Cuis has
 * objects that begin with a ByteArray of UTF-8. */
bool name_write_symbol(struct memory *memory, struct fixed_writer *name, uint64_t reference) {
  uint8_t bytes[WORD_MAX];
  struct object string = object_read(memory, reference);
  bool is_encoded = squeak.heap == HEAP_V3;
  if (!is_encoded && string.kind == OBJECT_POINTERS) {
    string = object_read(memory, object_slot(memory, &string, 0));
    if (string.class_index != SPUR_BYTE_ARRAY) return false;
    is_encoded = true;
  }
  size_t size = string.size < sizeof bytes ? string.size : sizeof bytes;
  size_t step = string.kind == OBJECT_WORDS ? 4 : string.kind == OBJECT_BYTES;
  if (!step || !size || !memory_read(memory, string.body, bytes, size)) return false;
  if (is_encoded) fixed_write(name, bytes, size);
  for (size_t at = 0; at < size && !is_encoded; at += step) {
    uint32_t character = bytes[at];
    if (step > 1) memcpy(&character, bytes + at, sizeof character);
    fixed_write_character(name, character & CHARACTER_MASK);
  }
  return true;
}

static bool write_own_name(struct memory *memory, struct fixed_writer *name,
                           const struct object *class) {
  for (uint64_t slot = CLASS_NAME_FIRST; slot <= CLASS_NAME_LAST; slot++)
    if (name_write_symbol(memory, name, object_slot(memory, class, slot))) return true;
  return false;
}

/* A metaclass has its one instance in its last slot, or before those that Pharo adds for traits. In
 * Spur, the class index of an object is the identity hash of its class. */
static struct object instance_of_metaclass(struct memory *memory, const struct object *metaclass) {
  if (squeak.heap == HEAP_V3)
    return object_read(memory, object_slot(memory, metaclass, metaclass->slot_count - 1));
  uint32_t index = memory_u32(memory, metaclass->body - 4) & SPUR_HASH_MASK;
  for (uint64_t slot = CLASS_NAME_FIRST; slot <= CLASS_NAME_LAST; slot++) {
    struct object instance = object_read(memory, object_slot(memory, metaclass, slot));
    if (instance.class_index == index) return instance;
  }
  return (struct object){0};
}

/* A metaclass has no name. */
static bool write_class(struct memory *memory, struct fixed_writer *name, uint64_t reference) {
  struct object class = object_read(memory, reference);
  if (!write_own_name(memory, name, &class)) {
    class = instance_of_metaclass(memory, &class);
    if (!write_own_name(memory, name, &class)) return false;
    fixed_write_string(name, " class");
  }
  fixed_write_string(name, ">>");
  return true;
}

/* Looks for the method where a send to the receiver would. */
static bool write_by_search(struct memory *memory, struct fixed_writer *name, uint64_t method,
                            uint64_t receiver) {
  uint64_t first = object_class(memory, receiver), at = first;
  for (int depth = 0; at && depth < CLASSES_DEEP; depth++) {
    struct object class = object_read(memory, at);
    struct object dictionary = object_read(memory, object_slot(memory, &class, CLASS_METHODS));
    struct object methods =
        object_read(memory, object_slot(memory, &dictionary, DICTIONARY_METHODS));
    uint64_t index = object_find(memory, &methods, (uint32_t)method);
    if (index < methods.slot_count)
      return write_class(memory, name, at) &&
             name_write_symbol(memory, name,
                               object_slot(memory, &dictionary, DICTIONARY_SELECTORS + index));
    at = object_slot(memory, &class, CLASS_SUPERCLASS);
  }
  if (!write_class(memory, name, first)) return false;
  fixed_write_string(name, "(not installed)");
  return true;
}

struct method_literals {
  uint64_t header, last, before_last;
};

static struct method_literals literals_of(struct memory *memory, const struct object *method) {
  uint64_t header = method_header(memory, method);
  uint64_t count = squeak.heap == HEAP_V3 ? header >> 10 & 0xff : header_literal_count(header);
  return (struct method_literals){header, count > 0 ? object_slot(memory, method, count) : 0,
                                  count > 1 ? object_slot(memory, method, count - 1) : 0};
}

/* Which of the blocks in `outer` it is, from 1; 0 if it is not among the literals. */
static unsigned place_of_block(struct memory *memory, const struct object *block,
                               const struct object *outer) {
  unsigned count = header_literal_count(method_header(memory, outer)), place = 0;
  for (unsigned slot = 1; slot < count; slot++) {
    struct object literal = object_read(memory, object_slot(memory, outer, slot));
    place += literal.kind == OBJECT_METHOD;
    if (literal.body == block->body) return place;
  }
  return 0;
}

static void write_block(struct fixed_writer *name, unsigned place) {
  fixed_write_string(name, "[");
  if (place > 1) fixed_write_decimal(name, place);
  fixed_write_string(name, "] in ");
}

/* In Spur a method's literals end with its selector, or an object that has it, and a binding of its
 * class. A block's end with the code that it is in. */
void name_write_method(struct memory *memory, struct fixed_writer *name, struct object method,
                       bool with_blocks) {
  struct method_literals literals = literals_of(memory, &method);
  struct object last = object_read(memory, literals.last);
  for (int depth = 0; last.kind == OBJECT_METHOD && depth < BLOCKS_DEEP; depth++) {
    if (with_blocks) write_block(name, place_of_block(memory, &method, &last));
    method = last;
    literals = literals_of(memory, &method);
    last = object_read(memory, literals.last);
  }
  struct object properties = object_read(memory, literals.before_last);
  if (!write_class(memory, name, object_slot(memory, &last, BINDING_VALUE)))
    fixed_write_string(name, "(no class)>>");
  if (!name_write_symbol(memory, name, literals.before_last) &&
      !name_write_symbol(memory, name, object_slot(memory, &properties, PROPERTIES_SELECTOR)))
    fixed_write_string(name, "(no selector)");
}

uint64_t method_function(struct walk *walk, uint64_t method, uint64_t receiver) {
  struct memory *memory = &walk->memory;
  struct object object = object_read(memory, method);
  if (object.kind != OBJECT_METHOD) return 0;
  struct method_literals literals = literals_of(memory, &object);
  /* Tells the method from an earlier one at its address. V3's header has an identity hash. */
  uint64_t seed = hash_word(hash_word(0, method), object.header);
  struct cache_key key = key_of(walk, hash_bytes(seed, &literals, sizeof literals));
  uint64_t id = cache_get(key);
  if (id) return id;

  char bytes[FUNCTION_TEXT_MAX];
  struct fixed_writer name = fixed_writer_over(bytes, sizeof bytes);
  if (squeak.heap == HEAP_SPUR)
    name_write_method(memory, &name, object, false);
  else if (!write_by_search(memory, &name, method, receiver))
    return 0;
  return announce(key, fixed_written(&name));
}
