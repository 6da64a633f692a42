#include "vm-plugin/hosts/squeak/objects.h"

#include "protocol/base/fixed_writer.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"
#include "vm-plugin/kit/functions.h"

/* A V3 header's lowest bits tell which words come before it. */
enum { V3_SIZE_AND_CLASS = 0, V3_FREE = 2, V3_COLLECTOR_BITS = 7U << 29 };
enum { V3_CLASS_SMALL_INTEGER = 5, V3_COMPACT_CLASSES = 28 }; /* among the special objects */
enum { SPUR_COUNT_OVERFLOWS = 255, SPUR_FIRST_CLASS = 32 };   /* lower indices are the VM's own */

static struct object read_v3(struct memory *memory, uint64_t reference) {
  uint64_t address = *squeak.heap_base + reference;
  uint32_t header = reference % 4 ? 0 : memory_u32(memory, address);
  uint32_t format = header >> 8 & 15;
  uint64_t size =
      (header & 3) == V3_SIZE_AND_CLASS ? memory_u32(memory, address - 8) & ~3U : header & 0xfc;
  if (!header || (header & 3) == V3_FREE || size < (format >= 8 && format & 3 ? 8 : 4))
    return (struct object){0};
  return (struct object){format < 5     ? OBJECT_POINTERS
                         : format >= 12 ? OBJECT_METHOD
                         : format >= 8  ? OBJECT_BYTES
                                        : OBJECT_OTHER,
                         header & ~V3_COLLECTOR_BITS,
                         address + 4,
                         size - 4 - (format >= 8 ? format & 3 : 0),
                         size / 4 - 1,
                         header >> 12 & 31};
}

static struct object read_spur(struct memory *memory, uint64_t reference) {
  uint64_t header = reference % 8 ? 0 : memory_u64(memory, reference);
  uint32_t format = header >> 24 & 31, class_index = header & 0x3fffff;
  uint64_t count = header >> 56;
  if (count == SPUR_COUNT_OVERFLOWS) count = memory_u32(memory, reference - 8);
  uint64_t unused = format >= 16 ? format & 7 : 0;
  if (class_index < SPUR_FIRST_CLASS || count * 8 < unused) return (struct object){0};
  return (struct object){format < 6     ? OBJECT_POINTERS
                         : format >= 24 ? OBJECT_METHOD
                         : format >= 16 ? OBJECT_BYTES
                                        : OBJECT_OTHER,
                         count << 32 | format << 24 | class_index,
                         reference + 8,
                         count * 8 - unused,
                         count,
                         class_index};
}

struct object object_read(struct memory *memory, uint64_t reference) {
  if (!reference) return (struct object){0};
  return squeak.heap == HEAP_V3 ? read_v3(memory, reference) : read_spur(memory, reference);
}

uint64_t object_slot(struct memory *memory, const struct object *object, uint64_t index) {
  if (index >= object->slot_count ||
      (object->kind != OBJECT_POINTERS && object->kind != OBJECT_METHOD))
    return 0;
  return squeak.heap == HEAP_V3 ? memory_u32(memory, object->body + 4 * index)
                                : memory_u64(memory, object->body + 8 * index);
}

/* The first slot that holds `reference`, or the count of slots. Only for V3. */
static uint64_t object_find(struct memory *memory, const struct object *object,
                            uint32_t reference) {
  enum { STEP = 256, SEARCHED_SLOTS = 1 << 16 };
  uint32_t slots[STEP];
  for (uint64_t first = 0; first < object->slot_count && first < SEARCHED_SLOTS; first += STEP) {
    uint64_t count = object->slot_count - first < STEP ? object->slot_count - first : STEP;
    if (!memory_read(memory, object->body + 4 * first, slots, 4 * count)) break;
    for (uint64_t i = 0; i < count; i++)
      if (slots[i] == reference) return first + i;
  }
  return object->slot_count;
}

/* Only for V3. */
static uint64_t object_class(struct memory *memory, uint64_t reference) {
  if (is_small_integer(reference)) return squeak.special_object(V3_CLASS_SMALL_INTEGER);
  struct object object = object_read(memory, reference);
  if (!object.class_index) return object.body ? memory_u32(memory, object.body - 8) & ~3U : 0;
  struct object classes = object_read(memory, squeak.special_object(V3_COMPACT_CLASSES));
  return object_slot(memory, &classes, object.class_index - 1);
}

enum { KNOWN_FUNCTIONS = 8192, WORD_MAX = 256, METHOD_NAME_MAX = 2 * WORD_MAX + 16 };
enum { CLASSES_DEEP = 64, BLOCKS_DEEP = 16 };

/* Slots that every image has, since the VM uses them. */
enum { CLASS_SUPERCLASS = 0, CLASS_METHODS = 1, DICTIONARY_METHODS = 1, DICTIONARY_SELECTORS = 2 };
/* Where a class's name lies depends on the image. It is the first string in this range. */
enum { CLASS_NAME_FIRST = 3, CLASS_NAME_LAST = 8 };
enum { BINDING_VALUE = 1, PROPERTIES_SELECTOR = 1 };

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

static bool write_string(struct memory *memory, struct fixed_writer *name, uint64_t reference) {
  char bytes[WORD_MAX];
  struct object string = object_read(memory, reference);
  size_t size = string.size < sizeof bytes ? string.size : sizeof bytes;
  if (string.kind != OBJECT_BYTES || !size || !memory_read(memory, string.body, bytes, size))
    return false;
  fixed_write(name, bytes, size);
  return true;
}

static bool write_own_name(struct memory *memory, struct fixed_writer *name,
                           const struct object *class) {
  for (uint64_t slot = CLASS_NAME_FIRST; slot <= CLASS_NAME_LAST; slot++)
    if (write_string(memory, name, object_slot(memory, class, slot))) return true;
  return false;
}

/* A metaclass has no name, and its last slot holds its class. */
static bool write_class(struct memory *memory, struct fixed_writer *name, uint64_t reference) {
  struct object class = object_read(memory, reference);
  if (!write_own_name(memory, name, &class)) {
    class = object_read(memory, object_slot(memory, &class, class.slot_count - 1));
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
             write_string(memory, name,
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
  uint64_t header = object_slot(memory, method, 0);
  /* Cog replaces the header of a method that it has compiled by the address of the code. */
  if (squeak.heap == HEAP_SPUR && !is_small_integer(header))
    header = memory_u64(memory, header + offsetof(struct cog_header, method_header));
  uint64_t count = squeak.heap == HEAP_V3 ? header >> 10 & 0xff : header >> 3 & 0x7fff;
  return (struct method_literals){header, count > 0 ? object_slot(memory, method, count) : 0,
                                  count > 1 ? object_slot(memory, method, count - 1) : 0};
}

/* In Spur a method's literals end with its selector, or an object that has it, and a binding of its
 * class. A block's end with the code that it is in. */
static bool write_from_literals(struct memory *memory, struct fixed_writer *name,
                                struct method_literals literals) {
  struct object last = object_read(memory, literals.last);
  for (int depth = 0; last.kind == OBJECT_METHOD && depth < BLOCKS_DEEP; depth++) {
    literals = literals_of(memory, &last);
    last = object_read(memory, literals.last);
  }
  struct object properties = object_read(memory, literals.before_last);
  return write_class(memory, name, object_slot(memory, &last, BINDING_VALUE)) &&
         (write_string(memory, name, literals.before_last) ||
          write_string(memory, name, object_slot(memory, &properties, PROPERTIES_SELECTOR)));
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

  char bytes[METHOD_NAME_MAX];
  struct fixed_writer name = fixed_writer_over(bytes, sizeof bytes);
  bool is_named = squeak.heap == HEAP_V3 ? write_by_search(memory, &name, method, receiver)
                                         : write_from_literals(memory, &name, literals);
  return is_named ? announce(key, fixed_written(&name)) : 0;
}
