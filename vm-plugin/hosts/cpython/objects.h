/* Reads Python objects by guarded reads. Safe in the signal handler, at any address. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"

/* From 3.14 on, a frame's references have flags in their lowest bits. */
static inline uint64_t object_of_reference(uint64_t reference) { return reference & ~UINT64_C(3); }

static inline uint64_t object_type(struct memory *memory, uint64_t object) {
  return memory_u64(memory, object + cpython.header - WORD);
}

/* Whether the C string at `address` is `text`, which is shorter than 32 bytes. */
bool cpython_c_string_is(struct memory *memory, uint64_t address, const char *text);

/* Writes as much of a string as fits into `room`, in UTF-8, with surrogate escapes as the bytes
 * that they stand for. The result's data is NULL if the object is no string. */
struct text cpython_string_read(struct memory *memory, uint64_t object, char *room, size_t size);

/* The attribute of an instance of a class that was written in Python, or 0. `key` remembers the
 * string that has the name, to spare the next call from reading the others. */
uint64_t cpython_instance_attribute(struct memory *memory, uint64_t object, const char *name,
                                    _Atomic uint64_t *key);

/* The value of a context variable with that hash in a context, or 0. */
uint64_t cpython_context_value(struct memory *memory, uint64_t context, uint64_t variable,
                               uint64_t hash);
