/* Reports the code that HotSpot generates for itself: its interpreter, adapters and intrinsics. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"

#include <stdbool.h>

/* For what the JVM has made since `time`, and is about to be told of. 0 ends that. */
void stubs_date_from(uint64_t time);

/* JVMTI's handler. */
void stubs_on_generated(jvmti tool, const char *name, const void *code, int32_t size);

/* Reports each part of the interpreter, once. It needs the layout, and no agent. */
void stubs_report_interpreter(void);
