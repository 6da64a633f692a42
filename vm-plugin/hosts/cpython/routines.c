/* Instructions are not decoded. Every byte is tried as an opcode, and chance matches are told apart
 * by where they lead. */
#include "vm-plugin/hosts/cpython/routines.h"
#include "vm-plugin/kit/instructions.h"

#define COLLECTOR_MESSAGE "gc: collecting generation"

enum {
  CALL = 0xe8,
  JUMP = 0xe9,
  TWO_BYTES = 0x0f,
  JUMP_IF = 0x80, /* after TWO_BYTES, with the condition in the low four bits */
  LOAD_ADDRESS = 0x8d,
  FROM_PC = 0x05, /* after LOAD_ADDRESS, with the register in REGISTER_BITS */
  REGISTER_BITS = 0x38,
  MOVE_NUMBER = 0xb8, /* with the register in the low three bits */
  OPERAND = 4
};

/* Points `at` at each four bytes of a range that follow two others. */
#define FOR_OPERANDS(at, range)                                                                    \
  for (const uint8_t *(at) = (const uint8_t *)(range).start + 2;                                   \
       (uintptr_t)(at) + OPERAND <= (range).end; (at)++)

static uint64_t relative_at(const uint8_t *at) {
  return (uintptr_t)at + OPERAND + (uint64_t)(int64_t)operand_at(at);
}

static bool is_jump(const uint8_t *at) {
  return at[-1] == JUMP || (at[-2] == TWO_BYTES && (at[-1] & 0xf0) == JUMP_IF);
}

static struct code_range range_at(const struct runtime_library *library, uint64_t address) {
  struct code_range range;
  bool is_found = address >= library->start && address < library->end &&
                  runtime_function_bounds(address, &range.start, &range.end) &&
                  memory_is_readable(range.start, range.end - range.start);
  return is_found ? range : (struct code_range){0};
}

static bool jumps_into(struct code_range from, struct code_range to) {
  FOR_OPERANDS(at, from)
  if (is_jump(at) && range_holds(to, relative_at(at)) && relative_at(at) != to.start) return true;
  return false;
}

struct routine cpython_routine_at(const struct runtime_library *library, uint64_t address) {
  struct routine routine = {.hot = range_at(library, address)};
  FOR_OPERANDS(at, routine.hot) {
    if (!is_jump(at) || range_holds(routine.hot, relative_at(at))) continue;
    struct code_range other = range_at(library, relative_at(at));
    if (jumps_into(other, routine.hot)) return (struct routine){routine.hot, other};
  }
  return routine;
}

static bool has_message(const struct runtime_library *library, struct code_range range) {
  const size_t size = strlen(COLLECTOR_MESSAGE);
  FOR_OPERANDS(at, range) {
    bool is_relative = at[-2] == LOAD_ADDRESS && (at[-1] & ~REGISTER_BITS) == FROM_PC;
    if (!is_relative && (at[-1] & ~7) != MOVE_NUMBER) continue;
    uint64_t text = is_relative ? relative_at(at) : (uint32_t)operand_at(at);
    if (text >= library->start && text < library->end && memory_is_readable(text, size) &&
        memcmp((const void *)text, COLLECTOR_MESSAGE, size) == 0)
      return true;
  }
  return false;
}

static bool search_callees(const struct runtime_library *library, struct code_range caller,
                           bool (*visit)(const struct runtime_library *, struct routine *),
                           struct routine *found) {
  FOR_OPERANDS(at, caller) {
    if (at[-1] != CALL || range_at(library, relative_at(at)).start != relative_at(at)) continue;
    *found = cpython_routine_at(library, relative_at(at));
    if (visit(library, found)) return true;
  }
  return false;
}

static bool is_collector(const struct runtime_library *library, struct routine *routine) {
  return has_message(library, routine->hot) || has_message(library, routine->cold);
}

static bool leads_to_collector(const struct runtime_library *library, struct routine *routine) {
  struct routine caller = *routine;
  return is_collector(library, routine) ||
         search_callees(library, caller.hot, is_collector, routine) ||
         search_callees(library, caller.cold, is_collector, routine);
}

struct routine cpython_collector(const struct runtime_library *library, uint64_t entry) {
  struct routine caller = cpython_routine_at(library, entry), found;
  bool is_found = search_callees(library, caller.hot, leads_to_collector, &found) ||
                  search_callees(library, caller.cold, leads_to_collector, &found);
  return is_found ? found : (struct routine){0};
}
