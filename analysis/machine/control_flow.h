/* Which instruction took the time of a sample.
 *
 * An interrupt lets the instruction in progress finish, and saves the address of the next one. So a
 * sample is charged to the instruction that ran before that address, if there is only one way to
 * get there: from the instruction above, or by one direct jump. Otherwise it stays, and is
 * uncertain. That is so at an entry, a join, the return point of a call, a target of computed
 * jumps, an instruction that repeats itself, and wherever the bytes may not be instructions.
 *
 * Call control_flow_read once for a piece of code, in time linear in its size, and then
 * control_flow_charge for each sample. The bytes need not make sense. */
#pragma once

#include "protocol/base/buffer.h"

/* It ends where the next begins. */
struct flow_region {
  uint32_t offset;
  uint32_t kind; /* as in a RECORD_CODE */
};

struct flow_code {
  struct text bytes; /* at most RECORD_MAX_SIZE */
  uint64_t address;
  const struct flow_region *regions;
  size_t region_count;

  /* Appends the bytes at an address outside the code, if it has them all. They hold the code's jump
   * tables and the cold parts that jump back into it. NULL if there are none to be had. */
  bool (*read)(void *context, uint64_t address, uint64_t size, struct buffer *bytes);
  void *context;
  bool lacks_tables; /* its jump tables lie outside it, and are not to be had */
};

/* Start from {0}, which knows no way in. Free the buffer. */
struct control_flow {
  struct buffer ways;
};

/* Replaces what `flow` held. Returns false when out of memory. */
bool control_flow_read(struct control_flow *flow, const struct flow_code *code);

struct charge {
  uint64_t offset;
  bool is_uncertain; /* the sample stays where it landed, but may belong to what leads there */
};

/* `in_kernel` says that the time was spent in the kernel. The thread then goes on after its system
 * call, or else at the very instruction that faulted or that is to be restarted. */
struct charge control_flow_charge(const struct control_flow *flow, uint64_t landed, bool in_kernel);
