/* From a sample's frames to a row of `stack`. Most samples repeat an earlier one's frames, and cost
 * one hash of those and one look-up in a cache. */
#ifndef ANALYSIS_PROFILE_STACKS_H
#define ANALYSIS_PROFILE_STACKS_H

#include "analysis/profile/references.h"

enum { STACK_CACHE_SIZE = 1 << 13 };

/* For all processes. Start from {0}. */
struct stack_cache {
  struct cached_stack {
    uint64_t key; /* a hash of the process's epoch and the frames */
    uint32_t row, category;
  } entries[STACK_CACHE_SIZE];
  struct buffer frames; /* for the duration of one call; its owner frees it */
};

/* Returns the row of a sample's stack, and the category of its first frame. With `may_wait`,
 * returns 0 if that frame is in no known code. */
uint32_t stacks_resolve(struct stack_cache *cache, struct process_code *all,
                        const struct record_sample *sample, bool may_wait, enum category *category);

#endif
