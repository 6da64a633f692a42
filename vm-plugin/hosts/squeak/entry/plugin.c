/* VMScopePlugin. It has only the symbols that the VM looks up; the host is in the recorder. They
 * are names that every plugin has, so `vmscope run` must not preload it as it does an entry.c. */
#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/entry.h"

#define EXPORTED __attribute__((visibility("default")))

/* The symbol is an indirect function, so what the VM gets from dlsym is the closure itself. After a
 * failure, Spur resolves forwarded objects to the accessor depth, and tries again if it found any.
 */
#define EXPORT(symbol, name)                                                                       \
  __attribute__((used)) static squeak_primitive *find_##symbol(void) {                             \
    return entry()->primitive(name);                                                               \
  }                                                                                                \
  EXPORTED squeak_primitive symbol __attribute__((ifunc("find_" #symbol)));                        \
  EXPORTED const signed char symbol##AccessorDepth = 3;

EXPORTED const char *getModuleName(void);
EXPORTED int64_t setInterpreter(const void *proxy);

static const struct squeak_entry *entry(void) { return vmscope_host("squeak"); }

const char *getModuleName(void) { return "VMScopePlugin " VMSCOPE_VERSION; }

int64_t setInterpreter(const void *proxy) { return entry()->enter(proxy); }

#define PRIMITIVE(name, Name, ...) EXPORT(primitive##Name, #name)
#include "protocol/primitives/table.def"

EXPORT(primitiveLastError, "last_error")
EXPORT(primitiveSession, "session")
EXPORT(primitiveCogCode, "cog_code")
