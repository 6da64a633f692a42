/* The JVMTI agent. It begins once the JVM is running, and has it tell again of the code that it has
 * made until then. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"

#include <stdbool.h>

/* On the thread that has just created the JVM. */
void agent_begin(jvm machine, jni java);

/* From Agent_OnLoad: begins when the JVM is ready. */
void agent_begin_later(jvm machine);

bool agent_has_begun(void);
