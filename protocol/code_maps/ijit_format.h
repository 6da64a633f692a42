/* Intel's JIT profiling API, as ittapi's jitprofiling.h has it. A JIT loads a collector library,
 * calls its `int Initialize(void)`, and then `int NotifyEvent(int event, void *data)`. */
#pragma once

#include <stdint.h>

enum { IJIT_SAMPLING_ON = 1 }; /* what Initialize returns, if anyone listens */

enum ijit_event {
  IJIT_SHUTDOWN = 2,
  IJIT_LOAD = 13,    /* these three with an ijit_load */
  IJIT_UNLOAD = 14,  /* only the id is set */
  IJIT_UPDATE = 15,  /* only the id, address and size are */
  IJIT_INLINE = 16,  /* an ijit_inline, before or after the load that it lies in */
  IJIT_LOAD_V2 = 21, /* these two with an ijit_load_v2, and more fields after it */
  IJIT_LOAD_V3 = 22
};

/* The line of the code from the entry before up to `end`. */
struct ijit_line {
  uint32_t end, line;
};

/* A method in several pieces has one load for each, all with its id. */
struct ijit_load {
  uint32_t id;
  const char *name;
  const void *address;
  uint32_t size, line_count;
  const struct ijit_line *lines;
  uint32_t class_id;
  const char *class_name, *file;
};

struct ijit_load_v2 {
  uint32_t id;
  const char *name;
  const void *address;
  uint32_t size, line_count;
  const struct ijit_line *lines;
  const char *class_name, *file;
};

struct ijit_inline {
  uint32_t id, parent;
  const char *name;
  const void *address;
  uint32_t size, line_count;
  const struct ijit_line *lines;
  const char *class_name, *file;
};
