#include "vm-plugin/kit/native_frames.h"

#include <dlfcn.h>
#include <link.h>

bool frame_is_in_library(const struct frame *frame, const char *prefix) {
  struct dl_find_object object;
  if (!library_find_object(frame_instruction(frame), &object)) return false;
  const char *path = object.dlfo_link_map->l_name, *name = path + strlen(path);
  while (name > path && name[-1] != '/') name--;
  return text_has_prefix(text_of(name), prefix);
}
