/* Gives threads their Java names. The system keeps only 15 bytes of one. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"

/* Names the threads that are there, and arranges to hear of new names. Call it once. */
void threads_begin(jvmti tool, jni java);

/* JVMTI's handler. */
void threads_on_start(jvmti tool, jni java, jobject thread);
