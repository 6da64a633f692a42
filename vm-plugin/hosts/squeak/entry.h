/* What the plugin, in entry/, gets from vmscope_host("squeak"). */
#pragma once

#include <stdint.h>

typedef int64_t squeak_primitive(void);

struct squeak_entry {
  /* The VM has loaded the plugin, and gives it its table of functions. */
  void (*enter)(const void *proxy);
  /* If the plugin refuses the VM, its name says why. The image can read that without our help. */
  const char *(*module_name)(void);
  /* The entry point of a primitive of the protocol, or of one of the plugin's own: last_error and
   * session. NULL if it cannot be made, or the VM was refused. */
  squeak_primitive *(*primitive)(const char *name);
};
