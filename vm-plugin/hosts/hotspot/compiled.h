/* Reports the methods that HotSpot compiles. The first two are JVMTI's handlers. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"

void compiled_on_load(jvmti tool, jmethod method, int32_t size, const void *code, int32_t count,
                      const void *map, const struct jvmti_compilation *compilation);
void compiled_on_unload(jvmti tool, jmethod method, const void *code);

/* A call is bound to its target when it first runs, and the JVM does not tell of that. So this
 * copies the sampled methods again. Under LOCK_UPKEEP. */
void compiled_refresh(void);
