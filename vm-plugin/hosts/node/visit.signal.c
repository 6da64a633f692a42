#include "vm-plugin/hosts/node/visit.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/node/activities.h"
#include "vm-plugin/hosts/node/builtins.h"

struct builtins_copy builtins_copies[COPIES_MOST];
_Atomic size_t builtins_copy_count;

const struct activity *activities;
_Atomic size_t activity_count;

static void find_activity(struct walk *walk) {
  uint64_t address = frame_instruction(walk_last_frame(walk));
  size_t past = PARTITION_POINT(i, activity_count, activities[i].start <= address);
  if (past && address < activities[past - 1].end)
    walk->sample.category = activities[past - 1].category;
}

bool node_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library && !walk->sample.category) find_activity(walk);
  uint64_t *pc = &walk->registers.value[REGISTER_PC];
  for (size_t i = 0; !is_in_library && i < builtins_copy_count; i++) {
    uint64_t offset = *pc - builtins_copies[i].start;
    uint64_t original = builtins_copies[i].original + offset;
    if (offset >= builtins_copies[i].size ||
        memory_u64(&walk->memory, *pc) != memory_u64(&walk->memory, original))
      continue;
    walk_last_frame(walk)->value = *pc = original;
    return true;
  }
  return false;
}
