/* Charges the samples of a recording to the instructions that took their time, as
 * analysis/machine/control_flow.h describes. The control flow of a piece is read at its first
 * sample, and again after a patch. process.h has the conventions. */
#pragma once

#include "analysis/machine/control_flow.h"
#include "analysis/profile/generated.h"
#include "analysis/profile/native.h"

/* For all processes. Start from {0}. It is emptied when it grows large. */
struct charge_cache {
  struct map flows; /* a version of a piece -> its struct control_flow */
  struct map sites; /* a sampled address in a library -> its struct landing */
  size_t size;      /* of both, roughly, in bytes */
};

/* The offset that a sample landed on, and the one that is charged. */
struct landing {
  bool is_in_code; /* else the rest is 0 */
  uint64_t landed;
  struct charge charge;
};

/* What the thread was doing when it was found at an address. */
enum activity { RUNNING, IN_KERNEL, IN_CALL /* the address lies inside the call already */ };

/* Without a flow, the sample stays where it landed. */
struct landing charge_by_flow(const struct control_flow *flow, uint64_t offset,
                              enum activity activity);

struct landing charge_generated(struct charge_cache *cache, struct recorded_process *process,
                                const struct generated *code, uint64_t offset,
                                enum activity activity);

/* `address` is one in the library's file. */
struct landing charge_native(struct charge_cache *cache, struct recorded_process *process,
                             const struct shared_library *library, uint64_t address,
                             enum activity activity);

void charge_cache_free(struct charge_cache *cache);
