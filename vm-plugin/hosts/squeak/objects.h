/* Reads Smalltalk objects, in either format of heap. Safe in a signal handler: any reference may be
 * wild, and what cannot be read is 0, or an object of no kind. */
#pragma once

#include "vm-plugin/kit/frames.h"

enum object_kind { OBJECT_OTHER, OBJECT_POINTERS, OBJECT_BYTES, OBJECT_WORDS, OBJECT_METHOD };

struct object {
  enum object_kind kind;
  uint64_t header;      /* without the bits that the collector changes */
  uint64_t body, size;  /* the address and bytes of what follows the header */
  uint64_t slot_count;  /* of the body, whatever it holds */
  uint32_t class_index; /* V3 has one only for compact classes */
};

/* In Spur, that is the object that `reference` forwards to, if it does. */
struct object object_read(struct memory *memory, uint64_t reference);

/* Counted from 0. */
uint64_t object_slot(struct memory *memory, const struct object *object, uint64_t index);

static inline bool is_small_integer(uint64_t reference) { return reference & 1; }

/* Only for Spur: where the object is now, after `become:` or during a scavenge. */
uint64_t object_follow(struct memory *memory, uint64_t reference);

/* Only for V3: the first slot that holds `reference`, or the count of slots; an object's class. */
uint64_t object_find(struct memory *memory, const struct object *object, uint32_t reference);
uint64_t object_class(struct memory *memory, uint64_t reference);

/* A SmallInteger. While Cog has compiled a method, the code holds it in the method's place. */
uint64_t method_header(struct memory *memory, const struct object *method);

/* What a header of Spur's says. Literals are in the slots from 1, and bytecodes follow them. */
static inline unsigned header_literal_count(uint64_t header) { return header >> 3 & 0x7fff; }
static inline bool header_has_primitive(uint64_t header) { return header >> 19 & 1; }
static inline unsigned header_argument_count(uint64_t header) { return header >> 27 & 15; }
static inline bool header_is_sista(uint64_t header) { return header >> 63; }
static inline unsigned header_bytecode_offset(uint64_t header) {
  return 8 * (1 + header_literal_count(header));
}
