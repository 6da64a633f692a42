/* What entry/agent.c gets from vmscope_host("hotspot"). */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"

#define HOTSPOT_AGENT "vmscope/jvm-agent.so" /* from the recorder's folder */

struct hotspot_entry {
  void (*load_agent)(jvm machine);
};
