/* The VM looks a primitive up by name. host.mk writes one PRIMITIVE for each in the table. */
#ifndef HOSTS_SQUEAK_ENTRY_PLUGIN_H
#define HOSTS_SQUEAK_ENTRY_PLUGIN_H

#include "vm-plugin/hosts/squeak/entry.h"

squeak_primitive *plugin_primitive(const char *name);

#define EXPORTED __attribute__((visibility("default")))

/* The symbol is an indirect function, so what the VM gets from dlsym is the closure itself. After a
 * failure, Spur resolves forwarded objects to the accessor depth, and tries again if it found any.
 */
#define PRIMITIVE(symbol, name)                                                                    \
  __attribute__((used)) static squeak_primitive *find_##symbol(void) {                             \
    return plugin_primitive(name);                                                                 \
  }                                                                                                \
  EXPORTED squeak_primitive symbol __attribute__((ifunc("find_" #symbol)));                        \
  EXPORTED const signed char symbol##AccessorDepth = 3;

#endif
