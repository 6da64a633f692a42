/* Reads Smalltalk objects, in either format of heap. Safe in a signal handler: any reference may be
 * wild, and what cannot be read is 0, or an object of no kind. */
#ifndef HOSTS_SQUEAK_OBJECTS_H
#define HOSTS_SQUEAK_OBJECTS_H

#include "vm-plugin/kit/frames.h"

enum object_kind { OBJECT_OTHER, OBJECT_POINTERS, OBJECT_BYTES, OBJECT_METHOD };

struct object {
  enum object_kind kind;
  uint64_t header;      /* without the bits that the collector changes */
  uint64_t body, size;  /* the address and bytes of what follows the header */
  uint64_t slot_count;  /* of the body, whatever it holds */
  uint32_t class_index; /* V3 has one only for compact classes */
};

struct object object_read(struct memory *memory, uint64_t reference);

/* Counted from 0. */
uint64_t object_slot(struct memory *memory, const struct object *object, uint64_t index);

/* The first slot that holds `reference`, or the count of slots. Only for V3. */
uint64_t object_find(struct memory *memory, const struct object *object, uint32_t reference);

/* Only for V3. */
uint64_t object_class(struct memory *memory, uint64_t reference);

static inline bool is_small_integer(uint64_t reference) { return reference & 1; }

#endif
