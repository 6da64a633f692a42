/* The JVMTI agent. It begins once the JVM is running, and has it tell again of the code that it has
 * made until then. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"
#include "vm-plugin/kit/runtime.h"

/* The JVM in this process. There is at most one, ever. */
struct jvm_library {
  void *handle;
  struct runtime_library library;
};

/* On the thread that has just created the JVM. */
void agent_begin(const struct jvm_library *jvm_library, jvm machine, jni java);

/* From Agent_OnLoad: begins when the JVM is ready. */
void agent_begin_later(const struct jvm_library *jvm_library, jvm machine);

bool agent_has_begun(void);
