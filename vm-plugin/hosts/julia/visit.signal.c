#include "vm-plugin/hosts/julia/visit.h"

struct activities julia_activities;

bool julia_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library) activities_apply(&julia_activities, walk);
  return false;
}
