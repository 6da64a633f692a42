/* What the plugin, in entry/, gets from vmscope_host("squeak"). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t squeak_primitive(void);

struct squeak_entry {
  /* The VM has loaded the plugin. Returns false if its table of functions will not do. */
  bool (*enter)(const void *proxy);
  /* The entry point of a primitive of the protocol, or of one of the plugin's own: last_error,
   * session and cog_code. NULL if it cannot be made. */
  squeak_primitive *(*primitive)(const char *name);
};
