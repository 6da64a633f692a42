/* The collector library of Intel's JIT profiling API. Unlike other entry modules it is not
 * preloaded, since these names could displace a program's own. */
#include "vm-plugin/hosts/ijit/entry.h"

#include "protocol/vmscope.h"

#pragma GCC visibility push(default)
int Initialize(void);
int NotifyEvent(int event, void *data);
#pragma GCC visibility pop

static const struct ijit_entry *entry(void) { return vmscope_host("ijit"); }

int Initialize(void) { return entry()->initialize(__builtin_return_address(0)); }
int NotifyEvent(int event, void *data) { return entry()->notify(event, data); }
