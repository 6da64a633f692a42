/* Reads Smalltalk objects, in either format of heap. Safe in a signal handler: any reference may be
 * wild, and what cannot be read is 0, or an object of no kind. */
#pragma once

#include "protocol/base/hash.h"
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

static inline bool is_small_integer(uint64_t reference) { return reference & 1; }

/* Names methods as Class>>selector, and announces them. Safe in a signal handler.
 *
 * A function's id is a hash of its name, so it is the same wherever the collector moves the method,
 * and whether the name came from a stack or from the image. A block counts as its method. */

static inline uint64_t function_of_name(struct text name) {
  return hash_bytes('S', name.data, name.size) | 1;
}

/* 0 if that is no method. Only V3 needs the receiver, since its methods may not know their class.
 */
uint64_t method_function(struct walk *walk, uint64_t method, uint64_t receiver);

/* A function that stands where no method can be named. */
uint64_t placeholder_function(struct walk *walk, const char *name);
