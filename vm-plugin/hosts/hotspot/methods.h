/* Reads a Java method from the JVM's memory, through guarded reads. Safe in the signal handler. */
#pragma once

#include "vm-plugin/hosts/hotspot/layout.h"
#include "vm-plugin/kit/frames.h"

/* Any field, without a sign. It is 0 if it cannot be read. */
static inline uint64_t guarded_field(struct memory *memory, uint64_t object, struct field field) {
  uint64_t value = 0;
  memory_read(memory, object + field.at, &value, field.size);
  return value;
}

/* Whether `bytecode` is the address of one of the method's own. */
bool method_has_bytecode(struct memory *memory, uint64_t method, uint64_t bytecode);

/* Its name without its class, which then lies in `room`, of METHOD_TEXT_MAX bytes. */
struct text method_own_name(struct memory *memory, uint64_t method, char *room);

/* Gives the FRAME_GUEST for a method that is at that bytecode, and announces its function. The
 * frame has no line if `bytecode` is not the method's. False if `method` is no method. */
bool method_frame(struct walk *walk, uint64_t method, uint64_t bytecode, struct frame *frame);
