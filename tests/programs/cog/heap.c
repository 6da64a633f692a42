/* Objects as Spur lays them out. */
#include "cog.h"

#include <stdlib.h>

enum { FORWARDER = 8, OTHER_CLASS = 2000, NAME_SLOT = 6, INSTANCE_SLOT = 5, CLASS_SLOTS = 9 };

oop nil;

oop heap_new(unsigned class_index, unsigned format, size_t bytes) {
  size_t count = (bytes + 7) / 8;
  if (format >= FORMAT_BYTES) format += (unsigned)(count * 8 - bytes);
  oop *words = calloc(count + 3, sizeof *words);
  if (!words) abort();
  words[0] = count;
  words[1] = (oop)(count < 255 ? count : 255) << 56 | format << 24 | class_index;
  for (size_t i = 0; format < FORMAT_WORDS && i < count; i++) words[2 + i] = nil;
  return (oop)(words + 1);
}

void heap_begin(void) { nil = heap_new(OTHER_CLASS, 0, 0); }

/* Latin-1 in Squeak and Pharo. Cuis, which the stand-in of 2019 follows, has UTF-8 in an object. */
oop heap_symbol(const char *text) {
  const char *accent = strstr(text, "é");
  size_t size = strlen(text);
  bool is_wrapped = accent && RELEASE == COG_2019;
  oop bytes = heap_new(is_wrapped ? CLASS_BYTE_ARRAY : CLASS_STRING, FORMAT_BYTES,
                       size - (accent && !is_wrapped));
  memcpy(SLOTS(bytes), text, size - (accent && !is_wrapped));
  if (accent && !is_wrapped) ((uint8_t *)SLOTS(bytes))[accent - text] = 0xe9; /* it is the last */
  if (!is_wrapped) return bytes;
  oop symbol = heap_new(OTHER_CLASS, FORMAT_FIXED, 4 * sizeof(oop));
  SLOTS(symbol)[0] = bytes;
  return symbol;
}

oop heap_class(const char *name) {
  static unsigned count;
  oop class = heap_new(OTHER_CLASS + ++count, FORMAT_FIXED, CLASS_SLOTS * sizeof(oop));
  SLOTS(class)[NAME_SLOT] = heap_symbol(name);
  return class;
}

/* Its identity hash is its instance's class index. In Pharo, slots for traits may follow. */
oop heap_metaclass(oop class) {
  size_t count = INSTANCE_SLOT + (RELEASE == PHARO ? 3 : 1);
  oop metaclass = heap_new(OTHER_CLASS, FORMAT_FIXED, count * sizeof(oop));
  *(oop *)metaclass |= (*(oop *)class & 0x3fffff) << 32;
  SLOTS(metaclass)[INSTANCE_SLOT] = class;
  return metaclass;
}

oop heap_method(unsigned arguments, const oop *literals, const uint8_t *bytecodes, size_t size) {
  size_t count = 0;
  while (literals[count]) count++;
  bool has_primitive = bytecodes[0] == (RELEASE == COG_2019 ? 139 : 248);
  oop method = heap_new(OTHER_CLASS, FORMAT_METHOD, (1 + count) * sizeof(oop) + size);
  SLOTS(method)
  [0] = small_integer((int64_t)(count | (oop)has_primitive << 16 | arguments << 24)) |
        (oop)(RELEASE != COG_2019) << 63;
  memcpy(SLOTS(method) + 1, literals, count * sizeof(oop));
  memcpy(SLOTS(method) + 1 + count, bytecodes, size);
  if ((*(oop *)literals[count - 1] >> 24 & 31) >= FORMAT_METHOD) return method;
  oop binding = heap_new(OTHER_CLASS, FORMAT_FIXED, 2 * sizeof(oop));
  SLOTS(binding)[1] = literals[count - 1];
  SLOTS(method)[count] = binding;
  return method;
}

oop heap_forward(oop object) {
  size_t size = (*(oop *)object >> 56) * sizeof(oop);
  oop copy = heap_new(0, FORMAT_WORDS, size);
  memcpy((void *)copy, (void *)object, sizeof(oop) + size);
  *(oop *)object = (oop)1 << 56 | 7 << 24 | FORWARDER;
  SLOTS(object)[0] = copy;
  return copy;
}
