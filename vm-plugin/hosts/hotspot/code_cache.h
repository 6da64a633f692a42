/* Finds what lies at an address of HotSpot's code cache. Safe in the signal handler, once the
 * layout is known and the JVM has generated any code.
 *
 * The JVM never gives back memory that it has committed for code. So a read there is guarded by
 * comparing its address with the bounds of that memory, and needs no system call. */
#pragma once

#include "vm-plugin/hosts/hotspot/layout.h"

#include <stddef.h>

/* HotSpot's unit of code: a compiled method, the interpreter, a stub, or a block of stubs. */
struct blob {
  uint64_t address, code, end; /* of its header; of its instructions; after all of it */
  uint64_t frame_size;         /* in bytes, with the return address; 0 if the JVM does not say */
  uint64_t frame_complete;     /* the address from which on it has that frame, or 0 */
  /* The rest is 0 except for a compiled method. */
  uint64_t number; /* of its compilation, as -XX:+PrintCompilation shows it */
  uint64_t entry;  /* after the check of the receiver's class */
  uint64_t stubs;  /* after its own instructions */
};

static inline bool is_in_code_cache(uint64_t address) {
  return address >= (uint64_t)field_of(0, hotspot.cache_start) &&
         address < (uint64_t)field_of(0, hotspot.cache_end);
}

/* The bytes, or NULL unless all of them are in committed memory of the code cache. */
const uint8_t *code_cache_bytes(uint64_t address, size_t size);

bool blob_find(uint64_t address, struct blob *blob);

/* The id under which a compiled method is reported and sampled. No two get one number. */
static inline uint64_t blob_code_id(const struct blob *blob) {
  return UINT64_C(1) << 60 | blob->number;
}

/* A part of the interpreter: the handler of a bytecode, a method's entry, and so on. */
struct codelet {
  uint64_t address, end; /* of its header; after its instructions */
  const char *name;
};

bool is_in_interpreter(uint64_t address);
bool codelet_find(uint64_t address, struct codelet *codelet);

/* The address of the first codelet, or 0 until the interpreter has been generated. */
uint64_t interpreter_start(void);
