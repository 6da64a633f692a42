#include "vm-plugin/hosts/sbcl/code.h"

#include "protocol/base/hash.h"

#include <stdatomic.h>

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
