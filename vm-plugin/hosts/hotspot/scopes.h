/* Describes a compiled method from what JVMTI says of it: the methods that are inlined in it, and
 * where each run of its instructions comes from. Call it from a handler of JVMTI's events. */
#pragma once

#include "vm-plugin/hosts/hotspot/jvmti.h"
#include "vm-plugin/kit/code.h"

struct compiled_method {
  jmethod method;
  uint64_t code;
  uint32_t body, stubs; /* the offsets after its prolog, and after its own instructions */
  const struct jvmti_compilation *compilation;
  struct text own_name; /* unless empty, this takes the place of what JVMTI says */
};

/* Adds the functions and the evidence to the writer, and the method's name to `name`. Returns where
 * the method begins. */
struct position scopes_describe(jvmti tool, const struct compiled_method *compiled,
                                struct code_writer *writer, struct buffer *name);
