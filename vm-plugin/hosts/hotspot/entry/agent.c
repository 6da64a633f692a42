/* The library for -agentpath, by which a JVM that another program embeds gets the agent. It is not
 * preloaded, since its one name would displace that of other agents. */
#include "vm-plugin/hosts/hotspot/entry.h"

#include "protocol/vmscope.h"

__attribute__((visibility("default"))) int32_t Agent_OnLoad(jvm machine, const char *options,
                                                            void *reserved);

int32_t Agent_OnLoad(jvm machine, const char *options, void *reserved) {
  (void)options, (void)reserved;
  ((const struct hotspot_entry *)vmscope_host("hotspot"))->load_agent(machine);
  return 0;
}
