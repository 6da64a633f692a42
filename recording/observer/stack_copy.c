/* A frame is left by its file's rule. Generated code is left by its frame pointer, unless there may
 * be a nearer return address: then its instructions decide, or the stack is cut. Where the pointer
 * leads out of the copy, to a deep frame or to another stack, the kernel's chain goes on. */
#include "recording/observer/stack_copy.h"

#include "protocol/base/containers.h"
#include "protocol/stream/records.h"

#include <dwarf.h>
#include <linux/perf_event.h>

enum { OPERANDS_MOST = 16, WORD = sizeof(uint64_t), RED_ZONE = 128 };
enum step { STEP_TAKEN, STEP_OUTERMOST, STEP_FAILED };

struct copy_walk {
  const struct stack_copy *copy;
  const struct address_space *space;
  uint64_t registers[SAMPLED_COUNT];
  uint64_t frame_end;  /* the stack pointer before the call */
  bool is_interrupted; /* the PC is not a return address */
  bool is_past_copy;
  bool is_in_chain;    /* and then only the PC is known */
  struct cursor chain; /* the return addresses that are still to come */
};

static bool read_word(struct copy_walk *walk, uint64_t address, uint64_t *word) {
  uint64_t offset = address - walk->copy->registers[SAMPLED_SP];
  struct cursor cursor = cursor_over(walk->copy->bytes.data, walk->copy->bytes.size);
  cursor_take(&cursor, offset);
  if (cursor_read(&cursor, word, WORD)) return true;
  walk->is_past_copy = walk->copy->is_partial && offset < UINT32_MAX;
  return false;
}

/* ---- Unwind tables ---- */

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
      dwarf_frame_cfa(frame, &operations, &count) != 0 ||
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

/* ---- Code without one ---- */

static bool is_in_code(const struct copy_walk *walk) {
  return address_space_find(walk->space, walk->registers[SAMPLED_PC] - !walk->is_interrupted);
}

static enum address_kind kind_of(const struct copy_walk *walk, uint64_t address) {
  const struct stack_copy *copy = walk->copy;
  const struct area *area = address_space_find(walk->space, address - 1);
  if (!area) return ADDRESS_OTHER;
  const struct frame_rule *rule = area_rule(area, address, false);
  if (rule) return rule->is_return_address ? ADDRESS_AFTER_CALL : ADDRESS_OTHER;
  return known_code_address_kind(copy->known, &copy->memory, copy->time, address);
}

static bool is_return_address(const struct copy_walk *walk, uint64_t address) {
  return kind_of(walk, address) == ADDRESS_AFTER_CALL;
}

static enum step return_to(struct copy_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp) {
  walk->registers[SAMPLED_PC] = pc;
  walk->registers[SAMPLED_SP] = sp;
  walk->registers[SAMPLED_FP] = fp;
  walk->is_interrupted = false;
  return STEP_TAKEN;
}

static uint64_t address_of(const struct copy_walk *walk, struct stack_place place) {
  return walk->registers[place.base == BASE_FP ? SAMPLED_FP : SAMPLED_SP] +
         (uint64_t)(int64_t)place.offset;
}

/* Changes nothing if it fails. */
static enum step leave_by_way(struct copy_walk *walk, struct way_out way) {
  uint64_t slot = address_of(walk, way.return_address), pc, fp = walk->registers[SAMPLED_FP];
  if (!way.return_address.base || slot < walk->registers[SAMPLED_SP] ||
      !read_word(walk, slot, &pc) || !is_return_address(walk, pc) ||
      (way.frame_pointer.base && !read_word(walk, address_of(walk, way.frame_pointer), &fp)))
    return STEP_FAILED;
  return return_to(walk, pc, slot + WORD, fp);
}

static enum step leave_signal_frame(struct copy_walk *walk) {
  uint64_t context = walk->registers[SAMPLED_SP] + offsetof(ucontext_t, uc_mcontext.gregs);
  for (size_t name = 0; name < SAMPLED_COUNT; name++)
    if (!read_word(walk, context + WORD * sampled_place_in_context(name), &walk->registers[name]))
      return STEP_FAILED;
  walk->is_interrupted = true;
  return STEP_TAKEN;
}

/* ---- Frame pointers ---- */

/* The outermost frame of a stack that a VM has made was not called, and has no caller's frame. */
static bool was_not_called(const struct copy_walk *walk, uint64_t pc) {
  const struct area *area = address_space_find(walk->space, pc);
  return area && !area->file && !is_return_address(walk, pc);
}

static enum step leave_by_chain(struct copy_walk *walk) {
  uint64_t pc;
  if (!cursor_read(&walk->chain, &pc, WORD)) return STEP_FAILED;
  bool is_last = !walk->chain.left && walk->copy->chain.size / WORD < PERF_MAX_STACK_DEPTH;
  return is_last && was_not_called(walk, pc) ? STEP_OUTERMOST : return_to(walk, pc, 0, 0);
}

/* The chain has only return addresses. The copy shows which frames the first of them are from, and
 * so the frame of the first that lies outside it. */
static bool join_chain(struct copy_walk *walk) {
  struct cursor chain = cursor_over(walk->copy->chain.data, walk->copy->chain.size);
  cursor_take(&chain, WORD + WORD); /* a marker, and the PC */
  uint64_t frame = walk->copy->registers[SAMPLED_FP], pc;
  struct copy_walk probe = *walk;
  while (chain.left && read_word(&probe, frame + WORD, &pc) && read_word(&probe, frame, &frame))
    cursor_take(&chain, WORD);
  walk->chain = chain;
  return walk->is_in_chain = chain.left && frame == walk->registers[SAMPLED_FP];
}

static enum step leave_by_frame_pointer(struct copy_walk *walk) {
  uint64_t frame = walk->registers[SAMPLED_FP], pc, fp;
  if (walk->is_in_chain) return leave_by_chain(walk);
  if (frame % WORD) return STEP_FAILED;
  if (!read_word(walk, frame, &fp) || !read_word(walk, frame + WORD, &pc))
    return join_chain(walk) ? leave_by_chain(walk) : STEP_FAILED;
  if (!fp && was_not_called(walk, pc)) return STEP_OUTERMOST;
  bool is_sound = frame >= walk->registers[SAMPLED_SP] && address_space_find(walk->space, pc - 1);
  return is_sound ? return_to(walk, pc, frame + WORD + WORD, fp) : STEP_FAILED;
}

/* ---- One step ---- */

/* A Go function that has a frame saves the frame pointer next to its return address. */
static enum step leave_go(struct copy_walk *walk, const struct frame_rule *rule) {
  uint64_t slot = walk->registers[SAMPLED_SP] + (uint64_t)rule->frame_size;
  uint64_t pc, fp = walk->registers[SAMPLED_FP];
  if (walk->is_in_chain || rule->frame_size < 0 || !read_word(walk, slot, &pc))
    return leave_by_frame_pointer(walk);
  if (rule->frame_size && (!walk->is_interrupted || fp == slot - WORD))
    read_word(walk, slot - WORD, &fp);
  return_to(walk, pc, slot + WORD, fp);
  walk->is_interrupted = rule->interrupts_caller;
  return STEP_TAKEN;
}

/* A VM's own code may keep a frame pointer, and yet take ways out that no compiler would. */
static bool has_nearer_frame(struct copy_walk *walk, struct way_out way) {
  uint64_t frame = walk->registers[SAMPLED_FP], callers;
  return (way.is_doubtful || frame < address_of(walk, way.return_address)) &&
         read_word(walk, frame, &callers) && callers - frame - 1 < walk->copy->bytes.size;
}

static enum step leave_by_instructions(struct copy_walk *walk, struct frame_rule rule) {
  if (walk->is_in_chain) return leave_by_chain(walk);
  struct way_out by_frame = {{BASE_FP, WORD}, .frame_pointer = {BASE_FP, 0}};
  enum step step = has_nearer_frame(walk, rule.ahead) ? leave_by_way(walk, by_frame) : STEP_FAILED;
  if (step == STEP_FAILED) step = leave_by_way(walk, rule.ahead);
  if (step == STEP_FAILED) step = leave_by_way(walk, rule.behind);
  bool may_have_frame = rule.ahead.is_doubtful || rule.ahead.return_address.base != BASE_SP;
  return step == STEP_FAILED && may_have_frame ? leave_by_frame_pointer(walk) : step;
}

/* If so, the frame pointer may be a caller's, and following it would drop a frame. Code that keeps
 * one lacks it only in a prolog or an epilog, and other addresses in its frames are left over. */
static bool may_return_below_frame_pointer(const struct copy_walk *walk) {
  struct copy_walk probe = *walk;
  uint64_t slot = walk->registers[SAMPLED_SP], end = walk->registers[SAMPLED_FP], word;
  if (walk->copy->keeps_frame_pointers)
    end = walk->is_interrupted ? minimum(end, slot + WORD + WORD) : 0;
  for (; slot < end && read_word(&probe, slot, &word); slot += WORD)
    if (kind_of(walk, word) != ADDRESS_OTHER) return true;
  return false;
}

static struct way_out generated_way_out(const struct copy_walk *walk) {
  const struct stack_copy *copy = walk->copy;
  return known_code_way_out(copy->known, &copy->memory, copy->time, walk->registers[SAMPLED_PC],
                            walk->is_interrupted);
}

/* Its code returns, and does not take a frame pointer from next to the return address. */
static bool keeps_no_frame_pointer(struct way_out way) {
  return way.return_address.base == BASE_SP &&
         (way.frame_pointer.base != BASE_SP ||
          way.frame_pointer.offset + WORD != way.return_address.offset);
}

static enum step leave_generated(struct copy_walk *walk) {
  if (walk->is_in_chain)
    return keeps_no_frame_pointer(generated_way_out(walk)) ? STEP_FAILED : leave_by_chain(walk);
  if (walk->is_interrupted &&
      leave_by_way(walk, way_out_frameless(&walk->copy->memory, walk->registers[SAMPLED_PC])) ==
          STEP_TAKEN)
    return STEP_TAKEN;
  if (!may_return_below_frame_pointer(walk)) return leave_by_frame_pointer(walk);
  struct way_out way = generated_way_out(walk);
  if (way.return_address.base == BASE_FP) return leave_by_frame_pointer(walk);
  return way.is_doubtful ? STEP_FAILED : leave_by_way(walk, way);
}

static enum step leave_frame(struct copy_walk *walk) {
  uint64_t pc = walk->registers[SAMPLED_PC];
  const struct area *area = address_space_find(walk->space, pc - !walk->is_interrupted);
  const struct frame_rule *rule = area ? area_rule(area, pc, walk->is_interrupted) : NULL;
  if (!rule) return leave_generated(walk);
  if (rule->kind == RULE_OUTERMOST) return STEP_OUTERMOST;
  if (rule->kind == RULE_GO) return leave_go(walk, rule);
  if (rule->kind == RULE_INSTRUCTIONS) return leave_by_instructions(walk, *rule);
  enum step step = walk->is_in_chain           ? STEP_FAILED
                   : rule->kind == RULE_SIGNAL ? leave_signal_frame(walk)
                                               : leave_by_table(walk, rule->frame);
  return step == STEP_FAILED && rule->has_frame_pointer ? leave_by_frame_pointer(walk) : step;
}

static enum step step_out(struct copy_walk *walk) {
  enum step step = leave_frame(walk);
  return step == STEP_TAKEN && !is_in_code(walk) ? STEP_FAILED : step;
}

uint16_t stack_copy_walk(const struct stack_copy *copy, const struct address_space *space,
                         struct buffer *frames, bool *is_cut) {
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
  *is_cut = step != STEP_OUTERMOST;
  if (!*is_cut) return count;
  struct frame cut = {.kind = FRAME_CUT,
                      .detail =
                          step == STEP_TAKEN || walk.is_past_copy ? CUT_TOO_DEEP : CUT_UNREADABLE};
  buffer_add(frames, &cut, sizeof cut);
  return count + 1;
}
