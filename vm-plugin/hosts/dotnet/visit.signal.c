#include "vm-plugin/hosts/dotnet/visit.h"

struct activities dotnet_activities;
_Atomic bool dotnet_is_entered;

/* The runtime handles a fault as if the instruction had called it. */
static void notice_fault(struct walk *walk) {
  if (walk->is_interrupted || walk_is_return_address(walk, walk->registers.value[REGISTER_PC]))
    return;
  walk->is_interrupted = true;
  walk_last_frame(walk)->flags &= ~FRAME_RETURN;
}

bool dotnet_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library)
    activities_apply(&dotnet_activities, walk);
  else if (dotnet_is_entered)
    notice_fault(walk);
  return false;
}
