#include "vm-plugin/stack/code_frames.h"

_Atomic uint64_t code_frames_removals;
_Atomic uint32_t code_frames_searches;

static struct code_frames head;

struct code_frames *code_frames_last_below(uint64_t limit, struct code_frames **before) {
  struct code_frames *at = &head;
  for (size_t level = CODE_FRAMES_LEVELS; level-- > 0;) {
    for (struct code_frames *next; (next = at->next[level]) && next->start < limit;) at = next;
    if (before) before[level] = at;
  }
  return at;
}

struct unwind_rule code_frames_rule(uint64_t address, enum frame_pointer *frame_pointer) {
  struct unwind_rule rule = {0};
  *frame_pointer = FRAME_POINTER_UNKNOWN;
  if (!head.next[0]) return rule;
  code_frames_searches++;
  const struct code_frames *found = code_frames_last_below(address + 1, NULL);
  if (address < found->end && found->table_size)
    rule = unwind_table_rule_in((struct text){found->table, found->table_size},
                                address - found->start);
  if (address < found->end) *frame_pointer = found->frame_pointer;
  code_frames_searches--;
  return rule;
}
