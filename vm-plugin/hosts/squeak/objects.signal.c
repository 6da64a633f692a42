#include "vm-plugin/hosts/squeak/objects.h"

#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/hosts/squeak/zone.h"

/* A V3 header's lowest bits tell which words come before it. */
enum { V3_SIZE_AND_CLASS = 0, V3_FREE = 2, V3_COLLECTOR_BITS = 7U << 29 };
enum { V3_CLASS_SMALL_INTEGER = 5, V3_COMPACT_CLASSES = 28 }; /* among the special objects */
enum { SPUR_COUNT_OVERFLOWS = 255, SPUR_CLASS_MASK = 0x3fffff, FORWARDERS_DEEP = 8 };
enum { SPUR_FORWARDER = 8, SPUR_FIRST_CLASS = 32 }; /* the lower class indices are the VM's own */

static struct object read_v3(struct memory *memory, uint64_t reference) {
  uint64_t address = *squeak.heap_base + reference;
  uint32_t header = reference % 4 ? 0 : memory_u32(memory, address);
  uint32_t format = header >> 8 & 15;
  uint64_t size =
      (header & 3) == V3_SIZE_AND_CLASS ? memory_u32(memory, address - 8) & ~3U : header & 0xfc;
  if (!header || (header & 3) == V3_FREE || size < (format >= 8 && format & 3 ? 8 : 4))
    return (struct object){0};
  return (struct object){format < 5     ? OBJECT_POINTERS
                         : format >= 12 ? OBJECT_METHOD
                         : format >= 8  ? OBJECT_BYTES
                                        : OBJECT_OTHER,
                         header & ~V3_COLLECTOR_BITS,
                         address + 4,
                         size - 4 - (format >= 8 ? format & 3 : 0),
                         size / 4 - 1,
                         header >> 12 & 31};
}

uint64_t object_follow(struct memory *memory, uint64_t reference) {
  for (int depth = 0; depth < FORWARDERS_DEEP && reference && reference % 8 == 0; depth++) {
    if ((memory_u64(memory, reference) & SPUR_CLASS_MASK) != SPUR_FORWARDER) break;
    reference = memory_u64(memory, reference + 8);
  }
  return reference;
}

static struct object read_spur(struct memory *memory, uint64_t reference) {
  reference = object_follow(memory, reference);
  uint64_t header = reference % 8 ? 0 : memory_u64(memory, reference);
  uint32_t format = header >> 24 & 31, class_index = header & SPUR_CLASS_MASK;
  uint64_t count = header >> 56;
  if (count == SPUR_COUNT_OVERFLOWS) count = memory_u32(memory, reference - 8);
  uint64_t unused = format >= 16 ? format & 7 : format == 11 ? 4 : 0;
  if (class_index < SPUR_FIRST_CLASS || count * 8 < unused) return (struct object){0};
  return (struct object){format < 6        ? OBJECT_POINTERS
                         : format >= 24    ? OBJECT_METHOD
                         : format >= 16    ? OBJECT_BYTES
                         : format / 2 == 5 ? OBJECT_WORDS
                                           : OBJECT_OTHER,
                         count << 32 | format << 24 | class_index,
                         reference + 8,
                         count * 8 - unused,
                         count,
                         class_index};
}

struct object object_read(struct memory *memory, uint64_t reference) {
  if (!reference) return (struct object){0};
  return squeak.heap == HEAP_V3 ? read_v3(memory, reference) : read_spur(memory, reference);
}

uint64_t object_slot(struct memory *memory, const struct object *object, uint64_t index) {
  if (index >= object->slot_count ||
      (object->kind != OBJECT_POINTERS && object->kind != OBJECT_METHOD))
    return 0;
  return squeak.heap == HEAP_V3 ? memory_u32(memory, object->body + 4 * index)
                                : memory_u64(memory, object->body + 8 * index);
}

uint64_t object_find(struct memory *memory, const struct object *object, uint32_t reference) {
  enum { STEP = 256, SEARCHED_SLOTS = 1 << 16 };
  uint32_t slots[STEP];
  for (uint64_t first = 0; first < object->slot_count && first < SEARCHED_SLOTS; first += STEP) {
    uint64_t count = object->slot_count - first < STEP ? object->slot_count - first : STEP;
    if (!memory_read(memory, object->body + 4 * first, slots, 4 * count)) break;
    for (uint64_t i = 0; i < count; i++)
      if (slots[i] == reference) return first + i;
  }
  return object->slot_count;
}

uint64_t object_class(struct memory *memory, uint64_t reference) {
  if (is_small_integer(reference)) return squeak.special_object(V3_CLASS_SMALL_INTEGER);
  struct object object = object_read(memory, reference);
  if (!object.class_index) return object.body ? memory_u32(memory, object.body - 8) & ~3U : 0;
  struct object classes = object_read(memory, squeak.special_object(V3_COMPACT_CLASSES));
  return object_slot(memory, &classes, object.class_index - 1);
}

uint64_t method_header(struct memory *memory, const struct object *method) {
  uint64_t header = object_slot(memory, method, 0);
  if (squeak.heap == HEAP_V3 || is_small_integer(header)) return header;
  return memory_u64(memory, header + offsetof(struct cog_header, method_header));
}
