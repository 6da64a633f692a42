#include "vm-plugin/hosts/sbcl/heap.h"
#include "protocol/base/hash.h"

#include <stdatomic.h>

enum {
  SYMBOL_VALUE_WORD = 2,
  SYMBOL_NAME_WORD = 5,
  NAME_POINTER_BITS = 48,
  INSTANCE_LENGTH_SHIFT = 10,
  INSTANCE_LENGTH_MASK = 0x3fff,
  PACKAGE_NAME_SLOT = 0,
  PACKAGE_SLOTS = 16,
  TABLE_PAIRS_SLOT = 4,
  FIRST_PAIR = 2, /* a hash table keeps two counts before its keys and values */
  LAST_DEBUG_INFO_WORD = 3
};

/* Where a symbol has the id of its package. */
static _Atomic enum layout { LAYOUT_UNKNOWN, ID_ABOVE_NAME, ID_IN_HEADER } layout;

/* Where the object is now, or 0 if it is not a pointer of that kind. */
static uint64_t address_of(struct memory *memory, lisp_object object, enum lowtag lowtag) {
  if ((object & LOWTAG_MASK) != lowtag) return 0;
  uint64_t address = object - lowtag;
  if (memory_u8(memory, address) != WIDETAG_FORWARDED) return address;
  object = memory_u64(memory, address + WORD);
  return (object & LOWTAG_MASK) == lowtag ? object - lowtag : 0;
}

bool heap_is_nil(struct memory *memory, lisp_object object) {
  uint64_t address = address_of(memory, object, LOWTAG_LIST);
  return address && memory_u64(memory, address) == object &&
         memory_u64(memory, address + WORD) == object;
}

bool heap_cons(struct memory *memory, lisp_object object, lisp_object *car, lisp_object *cdr) {
  lisp_object words[2];
  if (!memory_read(memory, address_of(memory, object, LOWTAG_LIST), words, sizeof words) ||
      (words[0] == object && words[1] == object))
    return false;
  *car = words[0];
  *cdr = words[1];
  return true;
}

lisp_object heap_slot(struct memory *memory, lisp_object instance, unsigned index) {
  uint64_t address = address_of(memory, instance, LOWTAG_INSTANCE);
  uint64_t header = memory_u64(memory, address);
  if ((uint8_t)header != WIDETAG_INSTANCE ||
      index >= (header >> INSTANCE_LENGTH_SHIFT & INSTANCE_LENGTH_MASK))
    return 0;
  return memory_u64(memory, address + (1 + index) * WORD);
}

static unsigned element_size(enum widetag widetag) {
  switch (widetag) {
  case WIDETAG_UNSIGNED_7:
  case WIDETAG_UNSIGNED_8:
  case WIDETAG_SIGNED_8:
  case WIDETAG_BASE_STRING: return 1;
  case WIDETAG_UNSIGNED_15:
  case WIDETAG_UNSIGNED_16: return 2;
  case WIDETAG_UNSIGNED_31:
  case WIDETAG_UNSIGNED_32:
  case WIDETAG_STRING: return 4;
  case WIDETAG_UNSIGNED_FIXNUM:
  case WIDETAG_UNSIGNED_63:
  case WIDETAG_UNSIGNED_64:
  case WIDETAG_VECTOR: return WORD;
  default: return 0;
  }
}

struct vector heap_vector(struct memory *memory, lisp_object object) {
  uint64_t address = address_of(memory, object, LOWTAG_OTHER), words[2];
  memory_read(memory, address, words, sizeof words);
  enum widetag widetag = (uint8_t)words[0];
  if (widetag == WIDETAG_BIGNUM)
    return (struct vector){widetag, address + WORD, (uint16_t)(words[0] >> 8), WORD};
  if (!element_size(widetag) || !heap_is_fixnum(words[1]) || words[1] > UINT32_MAX)
    return (struct vector){0};
  return (struct vector){widetag, address + 2 * WORD, heap_fixnum(words[1]), element_size(widetag)};
}

uint64_t heap_element(struct memory *memory, struct vector vector, uint64_t index) {
  uint64_t element = 0;
  if (index < vector.length)
    memory_read(memory, vector.data + index * vector.element_size, &element, vector.element_size);
  return element;
}

bool heap_string_is(struct memory *memory, struct vector string, const char *text) {
  if (!heap_is_string(string) || string.length != strlen(text)) return false;
  for (size_t i = 0; i < string.length; i++)
    if (heap_element(memory, string, i) != (unsigned char)text[i]) return false;
  return true;
}

static uint64_t symbol_address(struct memory *memory, lisp_object object) {
  uint64_t address = address_of(memory, object, LOWTAG_OTHER);
  return memory_u8(memory, address) == WIDETAG_SYMBOL ? address : 0;
}

static uint64_t name_word(struct memory *memory, lisp_object object) {
  uint64_t address = symbol_address(memory, object);
  return address ? memory_u64(memory, address + SYMBOL_NAME_WORD * WORD) : 0;
}

static struct vector name_of(struct memory *memory, lisp_object object) {
  return heap_vector(memory, name_word(memory, object) & ((UINT64_C(1) << NAME_POINTER_BITS) - 1));
}

static struct vector package_of(struct memory *memory, lisp_object symbol, enum layout how) {
  uint16_t id = how == ID_ABOVE_NAME ? name_word(memory, symbol) >> NAME_POINTER_BITS
                                     : memory_u64(memory, symbol_address(memory, symbol)) >> 8;
  lisp_object package = heap_element(memory, heap_vector(memory, *sbcl.packages), id);
  return heap_vector(memory, heap_slot(memory, package, PACKAGE_NAME_SLOT));
}

bool heap_symbol(struct memory *memory, lisp_object object, struct vector *name,
                 struct vector *package) {
  *name = name_of(memory, object);
  if (!heap_is_string(*name)) return false;
  *package = package_of(memory, object, layout);
  return true;
}

bool heap_is_named(struct memory *memory, lisp_object object, const char *name) {
  return heap_string_is(memory, name_of(memory, object), name);
}

/* A package's table of symbols begins with their vector, in newer versions after another object. */
static lisp_object find_in_package(struct memory *memory, lisp_object package, const char *name,
                                   uint64_t *allowance) {
  for (unsigned slot = 0; slot < PACKAGE_SLOTS; slot++) {
    lisp_object cells = heap_slot(memory, heap_slot(memory, package, slot), 0), other, rest;
    if (heap_cons(memory, cells, &other, &cells)) heap_cons(memory, cells, &cells, &rest);
    struct vector symbols = heap_vector(memory, cells);
    if (symbols.widetag != WIDETAG_VECTOR || symbols.length > *allowance) continue;
    for (uint64_t i = 0; i < symbols.length; i++, --*allowance) {
      lisp_object symbol = heap_element(memory, symbols, i);
      if (heap_is_named(memory, symbol, name)) return symbol;
    }
  }
  return 0;
}

lisp_object heap_find_symbol(struct memory *memory, const char *package, const char *name,
                             uint64_t *allowance) {
  struct vector packages = heap_vector(memory, *sbcl.packages);
  for (uint64_t i = 0; i < packages.length; i++) {
    lisp_object each = heap_element(memory, packages, i);
    if (heap_string_is(memory, heap_vector(memory, heap_slot(memory, each, PACKAGE_NAME_SLOT)),
                       package))
      return find_in_package(memory, each, name, allowance);
  }
  return 0;
}

lisp_object heap_value(struct memory *memory, lisp_object symbol) {
  uint64_t address = symbol_address(memory, symbol);
  return address ? memory_u64(memory, address + SYMBOL_VALUE_WORD * WORD) : 0;
}

lisp_object heap_routine_table(struct memory *memory) {
  uint64_t code = *sbcl.routines_start;
  if (memory_u8(memory, code) != WIDETAG_CODE) return 0;
  for (unsigned word = 2; word <= LAST_DEBUG_INFO_WORD; word++) {
    lisp_object table = memory_u64(memory, code + word * WORD), rest;
    heap_cons(memory, table, &table, &rest); /* some versions wrap it in a list */
    lisp_object pairs = heap_slot(memory, table, TABLE_PAIRS_SLOT);
    if (heap_vector(memory, pairs).widetag == WIDETAG_VECTOR) return pairs;
  }
  return 0;
}

bool heap_is_known(struct memory *memory) {
  if (layout) return true;
  if (!sbcl.is_complete || !*sbcl.threads || !*sbcl.packages) return false;
  struct vector pairs = heap_vector(memory, heap_routine_table(memory));
  for (uint64_t i = FIRST_PAIR; i < pairs.length && !layout; i += 2) {
    lisp_object name = heap_element(memory, pairs, i);
    if (!heap_is_named(memory, name, "GENERIC-+")) continue;
    for (enum layout how = ID_ABOVE_NAME; how <= ID_IN_HEADER && !layout; how++)
      if (heap_string_is(memory, package_of(memory, name, how), "SB-VM")) layout = how;
  }
  return layout;
}

enum {
  ALIGNMENT = 16,
  LEAST_BOXED_SIZE = 32,
  ENTRY_COUNT_SHIFT = 5,
  SEARCHED_BYTES = 2 << 20,
  REMEMBERED = 8192
};

/* An address leads to the object that last held it. Any entry may be stale. */
static _Atomic uint64_t remembered[REMEMBERED];

/* An object ends with the offsets of its entry points, backwards, then these. */
struct trailer {
  uint16_t entry_count, size;
};

uint32_t code_entry(struct memory *memory, const struct code_object *code, uint32_t index) {
  uint32_t offset;
  heap_read(memory, code->end - sizeof(struct trailer) - (index + 1) * sizeof offset, &offset,
            sizeof offset);
  return offset;
}

/* What proves a header is that the first entry point, found through it, points back to it. */
static bool code_read(struct memory *memory, uint64_t object, struct code_object *code) {
  uint64_t words[2];
  heap_read(memory, object, words, sizeof words);
  uint64_t size = (words[0] >> 32) * WORD, boxed_size = (uint32_t)words[1];
  if ((uint8_t)words[0] != WIDETAG_CODE || size % ALIGNMENT || boxed_size % WORD ||
      boxed_size < LEAST_BOXED_SIZE || boxed_size >= size)
    return false;
  struct trailer trailer;
  heap_read(memory, object + size - sizeof trailer, &trailer, sizeof trailer);
  *code = (struct code_object){.object = object,
                               .text = object + boxed_size,
                               .end = object + size,
                               .size = (uint32_t)(size - boxed_size - trailer.size),
                               .entry_count = trailer.entry_count >> ENTRY_COUNT_SHIFT};
  if (!trailer.size || trailer.size >= size - boxed_size || !code->entry_count) return false;
  uint64_t entry = code->text + code_entry(memory, code, 0);
  uint32_t header = entry < code->end ? (uint32_t)heap_word(memory, entry) : 0;
  code->serial = (uint32_t)(heap_word(memory, code->text) >> 32);
  return (uint8_t)header == WIDETAG_ENTRY && (header >> 8) * WORD == entry - object;
}

static bool holds(const struct code_object *code, uint64_t address) {
  return address - code->text < code->size;
}

/* A generic function may begin with instructions of its own, which its second word points to. */
static bool is_funcallable(const uint64_t words[2], uint64_t object) {
  return (uint8_t)words[0] == WIDETAG_FUNCALLABLE && words[1] == object + 2 * WORD;
}

bool code_find(struct memory *memory, uint64_t address, struct code_object *code) {
  if (code_is_routine(address) || !(heap_is_text(address) || heap_is_dynamic(address)))
    return false;
  _Atomic uint64_t *memo = &remembered[hash_word(0, address / ALIGNMENT) % REMEMBERED];
  uint64_t object = atomic_load_explicit(memo, memory_order_relaxed), words[2];
  if (object && object < address && code_read(memory, object, code) && holds(code, address))
    return true;
  for (object = address - address % ALIGNMENT;
       address - object < SEARCHED_BYTES && heap_read(memory, object, words, sizeof words) &&
       !is_funcallable(words, object);
       object -= ALIGNMENT) {
    if ((uint8_t)words[0] != WIDETAG_CODE || !code_read(memory, object, code)) continue;
    if (holds(code, address)) atomic_store_explicit(memo, object, memory_order_relaxed);
    return holds(code, address);
  }
  return false;
}
