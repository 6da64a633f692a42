/* The VM's functions for plugins. Only for the VM's thread, in a primitive.
 *
 * The VM gives a plugin a table of them, but its version number does not tell the order: Pharo has
 * removed entries from the middle. So each is found by its name, and must also be in the table,
 * which shows that it is the VM's own.
 *
 * A reference has 32 bits in the interpreter, also in a 64-bit process, and 64 in Spur. On x86-64
 * either is passed in a register, so one plugin serves both: it only has to know how much of a
 * result to look at. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t reference; /* to an object, or a SmallInteger; never 0 */

/* INSTANTIATE may collect garbage, which moves every object. It gives 0 if there is no room. */
#define PROXY_FUNCTIONS(X)                                                                         \
  X(POP_THEN_PUSH, "popthenPush")                                                                  \
  X(STACK_VALUE, "stackValue")                                                                     \
  X(BYTE_SIZE, "byteSizeOf")                                                                       \
  X(CLASS_OF, "fetchClassOf")                                                                      \
  X(FETCH, "fetchPointerofObject")                                                                 \
  X(FIRST_BYTE, "firstIndexableField")                                                             \
  X(ARGUMENT_COUNT, "methodArgumentCount")                                                         \
  X(SLOT_COUNT, "slotSizeOf")                                                                      \
  X(STORE, "storePointerofObjectwithValue")                                                        \
  X(IS_BYTES, "isBytes")                                                                           \
  X(IS_FLOAT, "isFloatObject")                                                                     \
  X(IS_SMALL_INTEGER, "isIntegerObject")                                                           \
  X(FLOAT_OBJECT, "floatObjectOf")                                                                 \
  X(FLOAT_VALUE, "floatValueOf")                                                                   \
  X(INTEGER_OBJECT, "integerObjectOf")                                                             \
  X(INTEGER_VALUE, "integerValueOf")                                                               \
  X(NIL, "nilObject")                                                                              \
  X(CLASS_ARRAY, "classArray")                                                                     \
  X(CLASS_BYTE_ARRAY, "classByteArray")                                                            \
  X(CLASS_LARGE_POSITIVE, "classLargePositiveInteger")                                             \
  X(CLASS_LARGE_NEGATIVE, "classLargeNegativeInteger")                                             \
  X(CLASS_STRING, "classString")                                                                   \
  X(INSTANTIATE, "instantiateClassindexableSize")                                                  \
  X(POP_REMAPPABLE, "popRemappableOop")                                                            \
  X(PUSH_REMAPPABLE, "pushRemappableOop")                                                          \
  X(FAIL_FOR, "primitiveFailFor")

#define PROXY_CONSTANT(name, symbol) PROXY_##name,
enum proxy_function { PROXY_FUNCTIONS(PROXY_CONSTANT) PROXY_COUNT };

/* For FAIL_FOR. After the second, Cog collects garbage and calls the primitive again. */
enum { FAILURE_GENERIC = 1, FAILURE_NO_MEMORY = 9 };

/* Returns NULL, or the name of a function that is not exported or not in the table. Nothing else
 * here may then be called. */
const char *proxy_bind(const void *table);

/* Calls a function that takes up to three integers or references, and returns one. */
#define PROXY(...) PROXY_PADDED(__VA_ARGS__, 0, 0, 0, 0)
#define PROXY_PADDED(name, first, second, third, ...) proxy_call(PROXY_##name, first, second, third)
int64_t proxy_call(enum proxy_function function, int64_t first, int64_t second, int64_t third);

char *proxy_bytes(reference object);
double proxy_float_value(reference object);
reference proxy_float_object(double value);
