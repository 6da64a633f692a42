/* The host for Squeak's VMs: the interpreter, and Cog. It finds the VM under `vmscope run`, or when
 * the image loads the plugin. */
#include "vm-plugin/hosts/squeak/binding.h"
#include "vm-plugin/hosts/squeak/proxy.h"
#include "vm-plugin/hosts/squeak/stack.h"
#include "vm-plugin/hosts/squeak/symbols.h"
#include "vm-plugin/hosts/squeak/vm.h"

static bool enter(const void *proxy) {
  if (!proxy_set(proxy)) return false;
  vm_find();
  return true;
}

static void preload(char **arguments) {
  (void)arguments;
  vm_find();
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (squeak.is_found) symbols_report_plugins();
}

static const struct squeak_entry entry = {enter, binding_primitive};

const struct host squeak_host = {.name = "squeak",
                                 .entry = &entry,
                                 .preload = preload,
                                 .upkeep = upkeep,
                                 .visit = squeak_visit,
                                 .finish = squeak_finish};
HOST(squeak_host);
