/* A guard's numbering is a list of numbers: two sizes; a count, and the outermost frame followed by
 * its fields; a count, and a pair for each inlined call, of which the first is its frame. Frames
 * and fields are tagged values. */
#include "vm-plugin/hosts/pypy/resume.h"

#include "protocol/base/cursor.h"
#include "vm-plugin/hosts/pypy/heap.h"

enum { TAG_CONSTANT, TAG_INTEGER, TAG_BOX, TAG_VIRTUAL, TAG_COUNT };
enum { NUMBERING_BYTES = 2048, OUTERMOST_FIELDS = 8, SEARCHED_BYTES = 128, FIELDS_MOST = 32 };

struct numbering {
  bool has_outermost;
  int32_t outermost[OUTERMOST_FIELDS]; /* the first of its fields */
  size_t inlined_count;
  int32_t inlined[INLINED_MAX - 1];
};

static int tag_of(int32_t value) { return value & (TAG_COUNT - 1); }
static int32_t untagged(int32_t value) { return (value - tag_of(value)) / TAG_COUNT; }

static int32_t next_number(struct cursor *cursor) {
  uint32_t value = 0;
  uint8_t byte = 0x80;
  for (unsigned shift = 0; byte & 0x80 && shift <= 14; shift += 7) {
    if (!cursor_read(cursor, &byte, 1)) return 0;
    value |= (uint32_t)(byte & 0x7f) << shift;
  }
  return value & 1 ? -(int32_t)(value / 2) - 1 : (int32_t)(value / 2);
}

static bool read_numbering(struct memory *heap, uint64_t address, struct numbering *numbering) {
  struct pypy_array array;
  uint8_t bytes[NUMBERING_BYTES];
  if (!memory_read(heap, address, &array, sizeof array) || !array.length ||
      (pypy.numbering_type && array.type != pypy.numbering_type))
    return false;
  size_t size = array.length < sizeof bytes ? array.length : sizeof bytes;
  if (!memory_read(heap, address + sizeof array, bytes, size)) return false;
  struct cursor cursor = cursor_over(bytes, size);
  next_number(&cursor);
  next_number(&cursor);
  int32_t count = next_number(&cursor);
  *numbering = (struct numbering){.has_outermost = count > 0};
  memset(numbering->outermost, -1, sizeof numbering->outermost);
  for (int32_t i = 0; i < count && !cursor.failed; i++) {
    int32_t value = next_number(&cursor);
    if (i < OUTERMOST_FIELDS) numbering->outermost[i] = value;
  }
  numbering->inlined_count = (size_t)next_number(&cursor);
  if (numbering->inlined_count >= INLINED_MAX) return false;
  for (size_t i = 0; i < numbering->inlined_count; i++) {
    numbering->inlined[i] = next_number(&cursor);
    next_number(&cursor);
  }
  return !cursor.failed;
}

static uint32_t position_of(int32_t value) {
  return tag_of(value) == TAG_INTEGER && value >= 0 ? (uint32_t)untagged(value) : NO_POSITION;
}

/* The constants are a list that can grow, so its items are one step further. */
static uint64_t constant_of(struct memory *heap, uint64_t guard, int32_t value) {
  if (tag_of(value) != TAG_CONSTANT || value < 0) return 0;
  uint64_t list = memory_u64(heap, guard + pypy.guard_constants);
  uint64_t items = memory_u64(heap, list + sizeof(struct pypy_array));
  uint64_t constant = memory_u64(heap, heap_item(heap, items, untagged(value), WORD));
  return memory_u64(heap, constant + pypy.constant_value);
}

/* The fields of an object that the JIT has not made, or none. */
static void read_fields(struct memory *heap, uint64_t guard, int32_t value,
                        int16_t fields[FIELDS_MOST]) {
  memset(fields, -1, FIELDS_MOST * sizeof *fields);
  if (tag_of(value) != TAG_VIRTUAL) return;
  uint64_t virtuals = memory_u64(heap, guard + pypy.guard_virtuals);
  uint64_t virtual = memory_u64(heap, heap_item(heap, virtuals, untagged(value), WORD));
  uint64_t array = memory_u64(heap, virtual + pypy.virtual_fields);
  uint64_t length = memory_u64(heap, array + offsetof(struct pypy_array, length));
  if (length && length <= FIELDS_MOST)
    memory_read(heap, array + sizeof(struct pypy_array), fields, length * sizeof *fields);
}

static struct resume_frame frame_of(struct memory *heap, uint64_t guard, int32_t code,
                                    int32_t position) {
  uint64_t object = constant_of(heap, guard, code);
  uint64_t number = pypy_code_number(heap, object);
  return (struct resume_frame){number, number ? object : 0, position_of(position)};
}

size_t pypy_resume_frames(struct memory *heap, uint64_t slot,
                          struct resume_frame frames[INLINED_MAX]) {
  const volatile uint64_t *pointer = (const volatile uint64_t *)slot;
  uint64_t guard = *pointer;
  struct numbering numbering;
  if (!pypy.numbering_type ||
      !read_numbering(heap, memory_u64(heap, guard + pypy.guard_numbering), &numbering))
    return 0;
  size_t count = 0;
  if (numbering.has_outermost)
    frames[count++] = frame_of(heap, guard, numbering.outermost[pypy.outermost_code],
                               numbering.outermost[pypy.outermost_position]);
  for (size_t i = 0; i < numbering.inlined_count; i++) {
    int16_t fields[FIELDS_MOST];
    read_fields(heap, guard, numbering.inlined[i], fields);
    frames[count++] =
        frame_of(heap, guard, fields[pypy.field_of_code], fields[pypy.field_of_position]);
  }
  return *pointer == guard ? count : 0; /* or the collector has moved it meanwhile */
}

#define FOR_OFFSETS(offset) for ((offset) = WORD; (offset) < SEARCHED_BYTES; (offset) += WORD)

static bool find_field_of_code(struct memory *memory, uint64_t guard, const int16_t *fields,
                               uint64_t number) {
  FOR_OFFSETS(pypy.guard_constants) FOR_OFFSETS(pypy.constant_value) {
    for (pypy.field_of_code = 0; pypy.field_of_code < FIELDS_MOST; pypy.field_of_code++)
      if (frame_of(memory, guard, fields[pypy.field_of_code], 0).number == number) return true;
  }
  return false;
}

static bool find_fields(struct memory *memory, uint64_t guard, int32_t frame,
                        const struct resume_frame *known) {
  FOR_OFFSETS(pypy.guard_virtuals) FOR_OFFSETS(pypy.virtual_fields) {
    int16_t fields[FIELDS_MOST];
    read_fields(memory, guard, frame, fields);
    for (pypy.field_of_position = 0; pypy.field_of_position < FIELDS_MOST; pypy.field_of_position++)
      if (position_of(fields[pypy.field_of_position]) == known->position &&
          find_field_of_code(memory, guard, fields, known->number))
        return true;
  }
  return false;
}

static bool find_outermost(struct memory *memory, uint64_t guard, const int32_t *fields,
                           const struct resume_frame *known) {
  unsigned found = 0;
  for (uint32_t i = 0; i < OUTERMOST_FIELDS; i++) {
    struct resume_frame frame = frame_of(memory, guard, fields[i], fields[i]);
    if (frame.number == known->number) pypy.outermost_code = i;
    if (frame.position == known->position) pypy.outermost_position = i;
    found |= (frame.number == known->number) | (frame.position == known->position) << 1;
  }
  return found == 3;
}

bool pypy_resume_probe(struct memory *memory, uint64_t slot, const struct resume_frame known[2]) {
  uint64_t guard = memory_u64(memory, slot);
  FOR_OFFSETS(pypy.guard_numbering) {
    uint64_t address = memory_u64(memory, guard + pypy.guard_numbering);
    struct numbering numbering;
    if (!read_numbering(memory, address, &numbering) || !numbering.has_outermost ||
        numbering.inlined_count != 1 ||
        !find_fields(memory, guard, numbering.inlined[0], &known[1]) ||
        !find_outermost(memory, guard, numbering.outermost, &known[0]))
      continue;
    pypy.numbering_type = memory_u32(memory, address);
    return true;
  }
  return false;
}
