#include "vm-plugin/hosts/pypy/anatomy.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

/* ---- The machine code ---- */

enum {
  TABLE_ALIGNMENT = 16,
  JUMP = 0xe9,
  JUMP_SIZE = 5,
  BRANCH_SIZE = 6,
  PUSH_SIZE = 6,
  RETURNS_WITHIN = 64, /* of the jump to a slow path */
  CALL_WITHIN = 160,   /* of its guard */
  FRAME_HEADER = 0x48  /* what lies before the variables in the frame that rbp points to */
};

#define STARTS(at, bytes) (memcmp(at, bytes, sizeof(bytes) - 1) == 0)
#define MAKES_FRAME "\x48\x81\xec\xb8\0\0\0" /* sub rsp, 0xb8 */
#define CHECKS_DEPTH "\x48\x81\x7d"          /* cmp qword [rbp + d8], imm32 */
#define PUSHES_SLOT "\xff\x35"               /* push [rip + d32] */
#define CHECKS_RESULT "\x4c\x39\x58"         /* cmp [rax + d8], r11 */
#define CALLS "\x41\xff\xd3"                 /* call r11 */

/* Where the 32-bit displacement that ends at `end` leads. */
static int64_t target_of(const uint8_t *bytes, uint32_t end) {
  int32_t displacement;
  memcpy(&displacement, bytes + end - sizeof displacement, sizeof displacement);
  return (int64_t)end + displacement;
}

static bool is_branch(const uint8_t *at) { return at[0] == 0x0f && (at[1] & 0xf0) == 0x80; }

/* No aligned pointer looks like the first instruction, nor like the jump that may replace it. */
void anatomy_find_entry(struct anatomy *anatomy, const struct block *block) {
  *anatomy = (struct anatomy){.bytes = (const uint8_t *)block->start, .size = block->size};
  for (uint32_t at = 0; at + WORD <= anatomy->size; at += TABLE_ALIGNMENT) {
    const uint8_t *bytes = anatomy->bytes + at;
    anatomy->is_bridge = STARTS(bytes, CHECKS_DEPTH) && bytes[3] < FRAME_HEADER && !bytes[6] &&
                         at + WORD + 1 < anatomy->size && is_branch(bytes + WORD);
    if (!anatomy->is_bridge && !STARTS(bytes, MAKES_FRAME) && *bytes % WORD == 0) continue;
    anatomy->entry = at;
    return;
  }
}

DEFINE_ORDER(compare_stubs, struct guard, RISING(stub));

DEFINE_ORDER(compare_slots, struct guard, RISING(slot));

static void find_stubs(struct anatomy *anatomy) {
  for (uint32_t at = anatomy->entry; at + PUSH_SIZE <= anatomy->size; at++) {
    if (!STARTS(anatomy->bytes + at, PUSHES_SLOT)) continue;
    int64_t slot = target_of(anatomy->bytes, at + PUSH_SIZE);
    if (slot < 0 || slot >= anatomy->entry || slot % WORD) continue;
    buffer_add(&anatomy->guard_room, &(struct guard){.slot = (uint32_t)slot, .stub = at},
               sizeof(struct guard));
  }
  anatomy->guards = (const struct guard *)anatomy->guard_room.data;
  anatomy->guard_count = anatomy->guard_room.size / sizeof(struct guard);
  anatomy->body_end = anatomy->stubs =
      anatomy->guard_count ? anatomy->guards[0].stub : anatomy->size;
}

/* Whether a branch follows a test of the pending exception, or of the frame's having been forced.
 */
static bool checks_call(const uint8_t *branch) {
  return STARTS(branch - 4, "\x49\x83\x3b\0") ||
         (!branch[-1] &&
          (STARTS(branch - 5, "\x49\x83\x7b") || STARTS(branch - 8, "\x49\x83\xbb"))) ||
         (!branch[-1] && STARTS(branch - 5, "\x48\x83\x7d") && branch[-2] < FRAME_HEADER);
}

static uint32_t call_before(const struct anatomy *anatomy, uint32_t branch, uint32_t earliest) {
  if (branch < earliest + WORD || !checks_call(anatomy->bytes + branch)) return 0;
  for (uint32_t at = branch - 3; at > earliest && branch - at < CALL_WITHIN; at--)
    if (STARTS(anatomy->bytes + at, CALLS)) return at;
  return 0;
}

static bool returns_to(const struct anatomy *anatomy, uint32_t start, uint32_t after) {
  for (uint32_t at = start; at + JUMP_SIZE <= anatomy->stubs; at++) {
    if (anatomy->bytes[at] != JUMP) continue;
    int64_t target = target_of(anatomy->bytes, at + JUMP_SIZE);
    if (target >= after && target <= after + RETURNS_WITHIN) return true;
  }
  return false;
}

static void follow_branches(struct anatomy *anatomy) {
  uint32_t last_guard = anatomy->entry, last_path = 0;
  for (uint32_t at = anatomy->entry; at + BRANCH_SIZE <= anatomy->body_end; at++) {
    if (!is_branch(anatomy->bytes + at)) continue;
    uint32_t end = at + BRANCH_SIZE;
    int64_t target = target_of(anatomy->bytes, end);
    if (target < end || target >= anatomy->size) continue;
    struct guard key = {.stub = (uint32_t)target};
    struct guard *guard =
        target < anatomy->stubs
            ? NULL
            : bsearch(&key, anatomy->guards, anatomy->guard_count, sizeof key, compare_stubs);
    if (guard) {
      guard->call = call_before(anatomy, at, last_guard);
      guard->end = last_guard = end;
    } else if (target > last_path && returns_to(anatomy, key.stub, end)) {
      buffer_add(&anatomy->slow_path_room, &(struct slow_path){key.stub, at},
                 sizeof(struct slow_path));
      last_path = key.stub;
      if (last_path < anatomy->body_end) anatomy->body_end = last_path;
    }
  }
  anatomy->slow_paths = (const struct slow_path *)anatomy->slow_path_room.data;
  anatomy->slow_path_count = anatomy->slow_path_room.size / sizeof(struct slow_path);
}

/* Only padding follows the last jump. */
static void find_loop(struct anatomy *anatomy) {
  for (uint32_t end = anatomy->body_end;
       end > anatomy->entry + JUMP_SIZE && anatomy->body_end - end < TABLE_ALIGNMENT; end--) {
    int64_t target = target_of(anatomy->bytes, end);
    if (anatomy->bytes[end - JUMP_SIZE] != JUMP || target <= anatomy->entry || target >= end)
      continue;
    anatomy->loop = (uint32_t)target;
    return;
  }
}

void anatomy_read(struct anatomy *anatomy, const struct block *block) {
  anatomy_find_entry(anatomy, block);
  find_stubs(anatomy);
  follow_branches(anatomy);
  find_loop(anatomy);
  if (anatomy->guard_count)
    qsort(anatomy->guard_room.data, anatomy->guard_count, sizeof(struct guard), compare_slots);
}

void anatomy_free(struct anatomy *anatomy) {
  buffer_free(&anatomy->guard_room);
  buffer_free(&anatomy->slow_path_room);
}

bool anatomy_jumps_to(const struct block *block, uint64_t target) {
  const uint8_t *bytes = (const uint8_t *)block->start, *end = bytes + block->size;
  for (const uint8_t *at = bytes; (at = memchr(at, 0x0f, (size_t)(end - at))); at++)
    if (end - at >= BRANCH_SIZE && is_branch(at) &&
        target_of(at, BRANCH_SIZE) == (int64_t)(target - (uintptr_t)at))
      return true;
  return false;
}

bool anatomy_next_constant(const struct anatomy *anatomy, uint32_t *at, uint32_t *slot) {
  enum { LOAD_SIZE = 7 }; /* mov register, [rip + d32] */
  for (; *at + LOAD_SIZE <= anatomy->body_end; ++*at) {
    const uint8_t *bytes = anatomy->bytes + *at;
    if ((bytes[0] & 0xfb) != 0x48 || bytes[1] != 0x8b || (bytes[2] & 0xc7) != 5) continue;
    int64_t target = target_of(anatomy->bytes, *at + LOAD_SIZE);
    if (target < 0 || target >= anatomy->entry || target % WORD) continue;
    *slot = (uint32_t)target;
    *at += LOAD_SIZE;
    return true;
  }
  return false;
}

bool anatomy_calls_block(const struct anatomy *anatomy, uint32_t from, uint32_t to) {
  enum { JUMP_IF_EQUAL = 0x74, SIZE = 5 };
  for (uint32_t at = from; at + SIZE <= to; at++)
    if (STARTS(anatomy->bytes + at, CHECKS_RESULT) &&
        anatomy->bytes[at + SIZE - 1] == JUMP_IF_EQUAL)
      return true;
  return false;
}

/* ---- The guards' resume data ----
 *
 * A guard's numbering is a list of numbers: two sizes; a count, and the outermost frame followed by
 * its fields; a count, and a pair for each inlined call, of which the first is its frame. Frames
 * and fields are tagged values. */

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

/* The word at an index, which counts from the end if it is negative; 0 if there is none. */
static uint64_t array_item(struct memory *heap, uint64_t array, int64_t index) {
  uint64_t length = array ? memory_u64(heap, array + offsetof(struct pypy_array, length)) : 0;
  if (index < 0) index += (int64_t)length;
  if (length > INT32_MAX || (uint64_t)index >= length) return 0;
  return memory_u64(heap, array + sizeof(struct pypy_array) + (uint64_t)index * WORD);
}

/* The constants are a list that can grow, so its items are one step further. */
static uint64_t constant_of(struct memory *heap, uint64_t guard, int32_t value) {
  if (tag_of(value) != TAG_CONSTANT || value < 0) return 0;
  uint64_t list = memory_u64(heap, guard + pypy.guard_constants);
  uint64_t items = memory_u64(heap, list + sizeof(struct pypy_array));
  uint64_t constant = array_item(heap, items, untagged(value));
  return memory_u64(heap, constant + pypy.constant_value);
}

/* The fields of an object that the JIT has not made, or none. */
static void read_fields(struct memory *heap, uint64_t guard, int32_t value,
                        int16_t fields[FIELDS_MOST]) {
  memset(fields, -1, FIELDS_MOST * sizeof *fields);
  if (tag_of(value) != TAG_VIRTUAL) return;
  uint64_t virtuals = memory_u64(heap, guard + pypy.guard_virtuals);
  uint64_t virtual = array_item(heap, virtuals, untagged(value));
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

size_t pypy_resume_depth(struct memory *heap, uint64_t slot) {
  const volatile uint64_t *pointer = (const volatile uint64_t *)slot;
  for (int tries = 0; tries < 2; tries++) { /* the collector moves an object only once */
    uint64_t before = *pointer, guard = pypy_object(heap, slot);
    struct numbering numbering;
    bool is_read =
        read_numbering(heap, pypy_object(heap, guard + pypy.guard_numbering), &numbering);
    if (*pointer == before) return is_read ? numbering.has_outermost + numbering.inlined_count : 0;
  }
  return 0;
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

static bool find_field_of_code(struct memory *memory, uint64_t guard, const int16_t *fields,
                               uint64_t number) {
  FOR_OFFSETS(pypy.guard_constants, SEARCHED_BYTES)
  FOR_OFFSETS(pypy.constant_value, SEARCHED_BYTES) {
    for (pypy.field_of_code = 0; pypy.field_of_code < FIELDS_MOST; pypy.field_of_code++)
      if (frame_of(memory, guard, fields[pypy.field_of_code], 0).number == number) return true;
  }
  return false;
}

static bool find_fields(struct memory *memory, uint64_t guard, int32_t frame,
                        const struct resume_frame *known) {
  FOR_OFFSETS(pypy.guard_virtuals, SEARCHED_BYTES)
  FOR_OFFSETS(pypy.virtual_fields, SEARCHED_BYTES) {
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
  FOR_OFFSETS(pypy.guard_numbering, SEARCHED_BYTES) {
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
