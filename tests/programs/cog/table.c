/* The functions for plugins, at the places that the VMs' own headers give them. Every other entry
 * ends the program, as the wrong function might end an image. */
#include "cog.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLE_SIZE = 164, CLASS_NEGATIVE = 32, CLASS_POSITIVE = 33 };

static oop classes[CLASS_STRING + 1], answer, remappable[16];
static size_t remappable_count;

static size_t slots_of(oop object) {
  return *(oop *)object >> 56 == 255 ? ((oop *)object)[-1] : *(oop *)object >> 56;
}

static unsigned format_of(oop object) { return object & 7 ? 0 : *(oop *)object >> 24 & 31; }

static oop instantiate(oop class, size_t size) {
  unsigned index = (unsigned)(SLOTS(class)[0] >> 3);
  return index == CLASS_ARRAY ? heap_new(index, FORMAT_ARRAY, 8 * size)
                              : heap_new(index, FORMAT_BYTES, size);
}

static oop refuse(void) { abort(); }

/* Each with its place in OpenSmalltalk's table and in Pharo's, and its result from a, b and c. */
#define FUNCTIONS(X)                                                                               \
  X(popthenPush, 3, 3, answer = b)                                                                 \
  X(stackValue, 11, 11, nil)                                                                       \
  X(byteSizeOf, 14, 14, 8 * slots_of(a) - (format_of(a) >= FORMAT_BYTES ? format_of(a) & 7 : 0))   \
  X(fetchClassOf, 16, 16, nil)                                                                     \
  X(fetchPointerofObject, 19, 19, SLOTS(b)[a])                                                     \
  X(firstIndexableField, 22, 22, (oop)SLOTS(a))                                                    \
  X(methodArgumentCount, 25, 25, 0)                                                                \
  X(slotSizeOf, 29, 29, slots_of(a))                                                               \
  X(storePointerofObjectwithValue, 34, 34, SLOTS(b)[a] = c)                                        \
  X(isBytes, 37, 37, format_of(a) >= FORMAT_BYTES)                                                 \
  X(isFloatObject, 38, 38, (a & 7) == 4)                                                           \
  X(isIntegerObject, 40, 40, a & 1)                                                                \
  X(floatObjectOf, 48, 48, 4)                                                                      \
  X(floatValueOf, 49, 49, refuse())                                                                \
  X(integerObjectOf, 50, 50, small_integer((int64_t)a))                                            \
  X(integerValueOf, 51, 51, a >> 3)                                                                \
  X(nilObject, 57, 55, nil)                                                                        \
  X(classArray, 59, 57, classes[CLASS_ARRAY])                                                      \
  X(classByteArray, 61, 59, classes[CLASS_BYTE_ARRAY])                                             \
  X(classLargePositiveInteger, 64, 62, classes[CLASS_POSITIVE])                                    \
  X(classString, 68, 66, classes[CLASS_STRING])                                                    \
  X(instantiateClassindexableSize, 70, 68, instantiate(a, b))                                      \
  X(popRemappableOop, 72, 70, remappable[--remappable_count])                                      \
  X(pushRemappableOop, 73, 71, remappable[remappable_count++] = a)                                 \
  X(classLargeNegativeInteger, 90, 86, classes[CLASS_NEGATIVE])                                    \
  X(primitiveFailFor, 119, 109, answer = 0)

#define DEFINE(name, place, in_pharo, result)                                                      \
  oop name(oop a, oop b, oop c);                                                                   \
  oop name(oop a, oop b, oop c) {                                                                  \
    (void)a, (void)b, (void)c;                                                                     \
    return (result);                                                                               \
  }
FUNCTIONS(DEFINE)

static void print_string(const char *label, oop string) {
  printf("%s=%.*s\n", label, (int)byteSizeOf(string, 0, 0), (const char *)SLOTS(string));
}

int try_plugin(const char *path, bool is_doubtful) {
  static void *table[TABLE_SIZE];
  for (size_t i = 0; i < TABLE_SIZE; i++) table[i] = refuse;
#define ENTER(name, place, in_pharo, result)                                                       \
  table[(int[]){place, in_pharo}[RELEASE == PHARO]] = name;
  FUNCTIONS(ENTER)
  if (is_doubtful) table[3] = refuse;
  for (unsigned index = 0; index <= CLASS_STRING; index++) {
    classes[index] = heap_new(CLASS_ARRAY, FORMAT_FIXED, sizeof(oop));
    SLOTS(classes[index])[0] = small_integer(index);
  }

  void *plugin = dlopen(path, RTLD_NOW);
  if (!plugin || !((int64_t(*)(void *))dlsym(plugin, "setInterpreter"))(table)) return 1;
  printf("name=%s\n", ((const char *(*)(void))dlsym(plugin, "getModuleName"))());
  printf("depth=%d\n", *(const signed char *)dlsym(plugin, "primitivePrimitivesAccessorDepth"));
  printf("metadata=%d\n", *(const short *)dlsym(plugin, "primitivePrimitivesMetadata"));
  void (*primitive)(void) = (void (*)(void))dlsym(plugin, "primitivePrimitives");
  if (!primitive) return 0;
  primitive();
  print_string("first", SLOTS(SLOTS(SLOTS(answer)[4])[0])[0]); /* of the first of the rows */
  return 0;
}
