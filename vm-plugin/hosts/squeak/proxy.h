/* The table of functions that the VM gives to a plugin. Only for the VM's thread, in a primitive.
 *
 * A reference has 32 bits in the interpreter, also in a 64-bit process, and 64 in Spur. On x86-64
 * either is passed in a register, so one plugin serves both: it only has to know how much of a
 * result to look at. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t reference; /* to an object, or a SmallInteger; never 0 */

/* Places in the table, which only ever grows at its end. */
enum proxy_slot {
  PROXY_MINOR_VERSION = 0,
  PROXY_MAJOR_VERSION = 1,
  PROXY_POP = 2,
  PROXY_POP_THEN_PUSH = 3,
  PROXY_STACK_VALUE = 11,
  PROXY_BYTE_SIZE = 14,
  PROXY_CLASS_OF = 16,
  PROXY_FETCH = 19,
  PROXY_FIRST_BYTE = 22,
  PROXY_ARGUMENT_COUNT = 25,
  PROXY_SLOT_COUNT = 29,
  PROXY_STORE = 34,
  PROXY_IS_BYTES = 37,
  PROXY_IS_FLOAT = 38,
  PROXY_IS_SMALL_INTEGER = 40,
  PROXY_FLOAT_OBJECT = 48,
  PROXY_FLOAT_VALUE = 49,
  PROXY_INTEGER_OBJECT = 50,
  PROXY_INTEGER_VALUE = 51,
  PROXY_NIL = 57,
  PROXY_CLASS_ARRAY = 59,
  PROXY_CLASS_BYTE_ARRAY = 61,
  PROXY_CLASS_LARGE_POSITIVE = 64,
  PROXY_CLASS_STRING = 68,
  PROXY_INSTANTIATE = 70, /* may collect garbage, which moves every object; 0 if there is no room */
  PROXY_POP_REMAPPABLE = 72,
  PROXY_PUSH_REMAPPABLE = 73,
  PROXY_FAIL = 80,
  PROXY_CLASS_LARGE_NEGATIVE = 90
};

/* Returns false if the table is of a version that lacks some of those. */
bool proxy_set(const void *table);

/* Calls a function of the table that takes up to three integers or references, and returns one. */
#define PROXY(...) PROXY_PADDED(__VA_ARGS__, 0, 0, 0, 0)
#define PROXY_PADDED(slot, first, second, third, ...) proxy_call(PROXY_##slot, first, second, third)
int64_t proxy_call(enum proxy_slot slot, int64_t first, int64_t second, int64_t third);

char *proxy_bytes(reference object);
double proxy_float_value(reference object);
reference proxy_float_object(double value);
