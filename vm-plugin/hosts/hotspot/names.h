/* What a Java method is called in a profile. The handler reads a method from the JVM's memory, and
 * the agent asks JVMTI; both come here, so that they give it the same id. Safe in the handler. */
#pragma once

#include "vm-plugin/kit/functions.h"

/* The texts are in the JVM's form of UTF-8. */
struct method_facts {
  struct text class_name; /* as java/util/HashMap$Node */
  struct text name, signature;
  struct text file; /* without a folder; may be empty */
  uint32_t first_line, last_line;
};

/* Widens the method's range of lines, which starts as zeros. */
static inline void method_add_line(struct method_facts *facts, uint32_t line) {
  if (line && (!facts->first_line || line < facts->first_line)) facts->first_line = line;
  if (line > facts->last_line) facts->last_line = line;
}

enum { METHOD_TEXT_MAX = 512, FUNCTION_ID_BITS = 48 };

struct method_name {
  struct record_function function; /* its id has FUNCTION_ID_BITS */
  struct text name, file;          /* as java.util.HashMap$Node.getKey; java/util/HashMap.java */
  char room[2][2 * METHOD_TEXT_MAX + 1];
};

/* Each text counts up to METHOD_TEXT_MAX bytes. */
void method_name(const struct method_facts *facts, struct method_name *name);

/* Any of the JVM's texts. The result is no longer, and lies in `room`. */
struct text java_text_to_utf8(struct text text, char *room);
