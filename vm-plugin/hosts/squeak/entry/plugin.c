/* VMScopePlugin. It has only the symbols that the VM looks up; the host is in the recorder. They
 * are names that every plugin has, so `vmscope run` must not preload it as it does an entry.c. */
#include "vm-plugin/hosts/squeak/entry/plugin.h"

#include "protocol/vmscope.h"

EXPORTED const char *getModuleName(void);
EXPORTED int64_t setInterpreter(const void *proxy);

static const struct squeak_entry *entry(void) { return vmscope_host("squeak"); }

const char *getModuleName(void) { return "VMScopePlugin " VMSCOPE_VERSION; }

int64_t setInterpreter(const void *proxy) { return entry()->enter(proxy); }

squeak_primitive *plugin_primitive(const char *name) { return entry()->primitive(name); }

PRIMITIVE(primitiveLastError, "last_error")
PRIMITIVE(primitiveSession, "session")
PRIMITIVE(primitiveCogCode, "cog_code")
