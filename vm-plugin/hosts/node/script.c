#include "vm-plugin/hosts/node/script.h"

#include "protocol/base/containers.h"
#include "vm-plugin/kit/runtime.h"

#include <stdio.h>

enum { WORD = 8, POINTER_TAG = 1, INTEGER_SHIFT = 32, DEBUG_INFO_WORDS = 5, SCRIPT_WORDS = 16 };

static struct {
  int word, type, script_type, array_type, first_other_type;
  int script, line_ends, length, items;
  int storage_mask, encoding_mask, in_place, one_byte, string_length, letters;
} layout;

static bool find(int *value, const char *name) {
  char symbol[96];
  (void)snprintf(symbol, sizeof symbol, "v8dbg_%s", name);
  const int *found = runtime_symbol(symbol);
  if (found) *value = *found;
  return found;
}

bool script_find_layout(void) {
  return find(&layout.word, "TaggedSize") && layout.word == WORD &&
         find(&layout.type, "class_Map__instance_type__uint16_t") &&
         find(&layout.script_type, "type_Script__SCRIPT_TYPE") &&
         find(&layout.array_type, "type_FixedArray__FIXED_ARRAY_TYPE") &&
         find(&layout.first_other_type, "FirstNonstringType") &&
         (find(&layout.script, "class_SharedFunctionInfo__script__Tagged_HeapObject_") ||
          find(&layout.script, "class_SharedFunctionInfo__script__HeapObject") ||
          find(&layout.script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject")) &&
         find(&layout.line_ends, "class_Script__line_ends__Object") &&
         find(&layout.length, "class_FixedArrayBase__length__SMI") &&
         find(&layout.items, "class_FixedArray__data__uintptr_t") &&
         find(&layout.storage_mask, "StringRepresentationMask") &&
         find(&layout.encoding_mask, "StringEncodingMask") &&
         find(&layout.in_place, "SeqStringTag") && find(&layout.one_byte, "OneByteStringTag") &&
         find(&layout.string_length, "class_String__length__int32_t") &&
         find(&layout.letters, "class_SeqOneByteString__chars__char");
}

/* The object that a field points to, or 0. */
static uint64_t object_at(struct memory *memory, uint64_t field) {
  uint64_t value = memory_u64(memory, field);
  return value % WORD == POINTER_TAG ? value - POINTER_TAG : 0;
}

static uint64_t integer_at(struct memory *memory, uint64_t field) {
  return memory_u64(memory, field) >> INTEGER_SHIFT;
}

/* -1 for what is no object. */
static int type_of(struct memory *memory, uint64_t object) {
  uint64_t map = object_at(memory, object);
  uint16_t type;
  return map && memory_read(memory, map + layout.type, &type, sizeof type) ? type : -1;
}

/* Up to Node 20, a function that is debugged or covered has a DebugInfo before its script. */
static uint64_t script_of(struct memory *memory, uint64_t function) {
  uint64_t holder = object_at(memory, function + layout.script), script = holder;
  for (uint64_t i = 1; holder && i <= DEBUG_INFO_WORDS; i++) {
    if (type_of(memory, script) == layout.script_type) return script;
    script = object_at(memory, holder + i * WORD);
  }
  return 0;
}

struct script_lines script_lines_of(struct memory *memory, uint64_t function) {
  uint64_t script = script_of(memory, function);
  uint64_t array = script ? object_at(memory, script + layout.line_ends) : 0;
  if (type_of(memory, array) != layout.array_type) return (struct script_lines){0};
  return (struct script_lines){array + layout.items, integer_at(memory, array + layout.length)};
}

bool script_locate(struct memory *memory, struct script_lines lines, uint64_t offset,
                   uint32_t *line, uint32_t *column) {
  size_t index =
      PARTITION_POINT(i, lines.count, integer_at(memory, lines.ends + i * WORD) < offset);
  *line = (uint32_t)index;
  *column =
      (uint32_t)(offset - (index ? integer_at(memory, lines.ends + (index - 1) * WORD) + 1 : 0));
  return index < lines.count;
}

/* V8 does not export where a script keeps the URL, so it is known by how it begins. */
void script_add_inline_map(struct memory *memory, uint64_t function, size_t limit,
                           struct buffer *url) {
  static const char wanted[] = "data:application/json";
  uint64_t script = script_of(memory, function);
  for (uint64_t i = 1; script && i < SCRIPT_WORDS; i++) {
    uint64_t string = object_at(memory, script + i * WORD);
    int type = type_of(memory, string);
    if (type < 0 || type >= layout.first_other_type ||
        (type & layout.storage_mask) != layout.in_place ||
        (type & layout.encoding_mask) != layout.one_byte)
      continue;
    uint32_t size = memory_u32(memory, string + layout.string_length);
    char start[sizeof wanted - 1];
    if (size < sizeof start || size > limit ||
        !memory_read(memory, string + layout.letters, start, sizeof start) ||
        memcmp(start, wanted, sizeof start) != 0)
      continue;
    char *room = buffer_extend(url, size);
    if (room) memory_read(memory, string + layout.letters, room, size);
    return;
  }
}
