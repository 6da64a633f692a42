#include "vm-plugin/hosts/dotnet/visit.h"

struct activities dotnet_activities;

bool dotnet_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library) activities_apply(&dotnet_activities, walk);
  return false;
}
