/* libdw reads the unwind tables. Code that has none is left by its frame pointer, if that leads up
 * the stack to an address in executable memory. */
#include "recording/observer/stack_copy.h"

#include "protocol/stream/records.h"

#include <dwarf.h>

enum { OPERANDS_MOST = 16, WORD = sizeof(uint64_t), RED_ZONE = 128 };
enum step { STEP_TAKEN, STEP_OUTERMOST, STEP_FAILED };

struct copy_walk {
  const struct stack_copy *copy;
  const struct address_space *space;
  uint64_t registers[SAMPLED_COUNT];
  uint64_t frame_end;  /* the stack pointer before the call */
  bool is_interrupted; /* the PC is not a return address */
  bool is_past_copy;
};

static bool read_word(struct copy_walk *walk, uint64_t address, uint64_t *word) {
  uint64_t offset = address - walk->copy->registers[SAMPLED_SP];
  struct cursor cursor = cursor_over(walk->copy->bytes.data, walk->copy->bytes.size);
  cursor_take(&cursor, offset);
  if (cursor_read(&cursor, word, WORD)) return true;
  walk->is_past_copy = walk->copy->is_partial && offset < UINT32_MAX;
  return false;
}

static bool push_operand(const struct copy_walk *walk, const Dwarf_Op *operation, uint64_t *value) {
  unsigned atom = operation->atom;
  if (atom == DW_OP_call_frame_cfa)
    *value = walk->frame_end;
  else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
    *value = atom - DW_OP_lit0;
  else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
    *value = operation->number;
  else if (atom >= DW_OP_breg0 && atom < DW_OP_breg0 + SAMPLED_COUNT)
    *value = walk->registers[atom - DW_OP_breg0] + operation->number;
  else if ((atom == DW_OP_bregx || atom == DW_OP_regx) && operation->number < SAMPLED_COUNT)
    *value = walk->registers[operation->number] + operation->number2;
  else
    return false;
  return true;
}

static bool combine(unsigned atom, uint64_t *left, uint64_t right) {
  switch (atom) {
  case DW_OP_plus: *left += right; return true;
  case DW_OP_minus: *left -= right; return true;
  case DW_OP_mul: *left *= right; return true;
  case DW_OP_and: *left &= right; return true;
  case DW_OP_shl: *left <<= right % 64; return true;
  case DW_OP_ge: *left = (int64_t)*left >= (int64_t)right; return true;
  default: return false;
  }
}

/* Knows the operations that compilers and linkers put into unwind tables. */
static bool evaluate(struct copy_walk *walk, const Dwarf_Op *operations, size_t count,
                     uint64_t *value) {
  uint64_t stack[OPERANDS_MOST];
  size_t depth = 0;
  for (const Dwarf_Op *at = operations; at < operations + count; at++) {
    if (depth < OPERANDS_MOST && push_operand(walk, at, &stack[depth])) {
      depth++;
    } else if (depth && at->atom == DW_OP_plus_uconst) {
      stack[depth - 1] += at->number;
    } else if (depth && at->atom == DW_OP_deref) {
      if (!read_word(walk, stack[depth - 1], &stack[depth - 1])) return false;
    } else if (depth > 1 && combine(at->atom, &stack[depth - 2], stack[depth - 1])) {
      depth--;
    } else if (at->atom != DW_OP_stack_value) {
      return false;
    }
  }
  if (depth) *value = stack[depth - 1];
  return depth > 0;
}

/* In an epilog, a table may still place a register in the stack after it was taken from there. */
static bool restore(struct copy_walk *walk, const Dwarf_Op *operations, size_t count,
                    uint64_t *value) {
  uint64_t result;
  if (!evaluate(walk, operations, count, &result)) return false;
  unsigned last = operations[count - 1].atom;
  if (last == DW_OP_stack_value || last == DW_OP_regx) {
    *value = result;
    return true;
  }
  return walk->registers[SAMPLED_SP] - result - 1 < RED_ZONE || read_word(walk, result, value);
}

static enum step leave_by_table(struct copy_walk *walk, Dwarf_Frame *frame) {
  Dwarf_Op room[3], *operations;
  size_t count;
  bool is_signal;
  if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != SAMPLED_PC ||
      dwarf_frame_register(frame, SAMPLED_PC, room, &operations, &count) != 0)
    return STEP_FAILED;
  if (count == 0) return STEP_OUTERMOST;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0 ||
      !evaluate(walk, operations, count, &walk->frame_end) ||
      (!is_signal && walk->frame_end <= walk->registers[SAMPLED_SP]))
    return STEP_FAILED;
  uint64_t callers[SAMPLED_COUNT];
  memcpy(callers, walk->registers, sizeof callers);
  callers[SAMPLED_SP] = walk->frame_end;
  for (int name = 0; name < SAMPLED_COUNT; name++)
    if (dwarf_frame_register(frame, name, room, &operations, &count) != 0 ||
        (count && !restore(walk, operations, count, &callers[name])))
      return STEP_FAILED;
  memcpy(walk->registers, callers, sizeof callers);
  walk->is_interrupted = is_signal;
  return STEP_TAKEN;
}

static enum step leave_by_frame_pointer(struct copy_walk *walk) {
  uint64_t *registers = walk->registers, frame = registers[SAMPLED_FP];
  if (frame < registers[SAMPLED_SP] || frame % WORD ||
      !read_word(walk, frame, &registers[SAMPLED_FP]) ||
      !read_word(walk, frame + WORD, &registers[SAMPLED_PC]))
    return STEP_FAILED;
  registers[SAMPLED_SP] = frame + WORD + WORD;
  walk->is_interrupted = false;
  return STEP_TAKEN;
}

static enum step step_out(struct copy_walk *walk) {
  uint64_t address = walk->registers[SAMPLED_PC] - !walk->is_interrupted;
  const struct area *area = address_space_find(walk->space, address);
  Dwarf_Frame *frame = area ? area_frame(area, address) : NULL;
  enum step step = frame ? leave_by_table(walk, frame) : leave_by_frame_pointer(walk);
  bool is_in_code =
      address_space_find(walk->space, walk->registers[SAMPLED_PC] - !walk->is_interrupted);
  return step == STEP_TAKEN && !is_in_code ? STEP_FAILED : step;
}

uint16_t stack_copy_walk(const struct stack_copy *copy, const struct address_space *space,
                         struct buffer *frames) {
  struct copy_walk walk = {.copy = copy, .space = space, .is_interrupted = true};
  memcpy(walk.registers, copy->registers, sizeof walk.registers);
  uint16_t count = 0;
  enum step step = STEP_TAKEN;
  for (; step == STEP_TAKEN && count < SAMPLE_MAX_FRAMES - 1; count++) {
    struct frame frame = {.value = walk.registers[SAMPLED_PC],
                          .kind = FRAME_ADDRESS,
                          .flags = walk.is_interrupted ? 0 : FRAME_RETURN};
    buffer_add(frames, &frame, sizeof frame);
    step = step_out(&walk);
  }
  if (step == STEP_OUTERMOST) return count;
  struct frame cut = {.kind = FRAME_CUT,
                      .detail =
                          step == STEP_TAKEN || walk.is_past_copy ? CUT_TOO_DEEP : CUT_UNREADABLE};
  buffer_add(frames, &cut, sizeof cut);
  return count + 1;
}
