/* What the plugin, in entry/, gets from vmscope_host("squeak"). */
#ifndef HOSTS_SQUEAK_ENTRY_H
#define HOSTS_SQUEAK_ENTRY_H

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

#endif
