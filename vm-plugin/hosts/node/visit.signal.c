#include "vm-plugin/hosts/node/visit.h"

#include "vm-plugin/hosts/node/activities.h"
#include "vm-plugin/hosts/node/builtins.h"

struct builtins_copy builtins_copies[COPIES_MOST];
_Atomic size_t builtins_copy_count;

struct activities v8_activities;

bool node_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library) activities_apply(&v8_activities, walk);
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
