/* VMScopePlugin. It has only the symbols that the VM looks up; the host is in the recorder. They
 * are names that every plugin has, so `vmscope run` must not preload it as it does an entry.c. */
#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/entry.h"

#define EXPORTED __attribute__((visibility("default")))

enum { ACCESSOR_DEPTH = 3 }; /* a table, its rows, a row, a cell */

/* The symbol is an indirect function, so what the VM gets from dlsym is the closure itself. After a
 * failure, Spur resolves forwarded objects to the accessor depth, and tries again if it found any.
 * Pharo and older Cogs read the depth by itself; newer ones read it above a byte of flags. */
#define EXPORT(symbol, name)                                                                       \
  __attribute__((used)) static squeak_primitive *find_##symbol(void) {                             \
    return entry()->primitive(name);                                                               \
  }                                                                                                \
  EXPORTED squeak_primitive symbol __attribute__((ifunc("find_" #symbol)));                        \
  EXPORTED const signed char symbol##AccessorDepth = ACCESSOR_DEPTH;                               \
  EXPORTED const short symbol##Metadata = ACCESSOR_DEPTH << 8;

EXPORTED const char *getModuleName(void);
EXPORTED int64_t setInterpreter(const void *proxy);

static const struct squeak_entry *entry(void) { return vmscope_host("squeak"); }

const char *getModuleName(void) { return entry()->module_name(); }

/* A plugin that refused here would be unloaded, and could not say why. */
int64_t setInterpreter(const void *proxy) {
  entry()->enter(proxy);
  return 1;
}

#define PRIMITIVE(name, Name, ...) EXPORT(primitive##Name, #name)
#include "protocol/primitives/table.def"

EXPORT(primitiveLastError, "last_error")
EXPORT(primitiveSession, "session")
