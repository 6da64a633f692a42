/* From a sample's frames to a row of `stack`, through all the code of one process, generated and
 * native. Most samples repeat an earlier one's frames, and cost one hash of those and one look-up
 * in a cache.
 *
 * The addresses that sampled code calls, jumps to and loads from are named while recording, since
 * afterwards the libraries may be gone. */
#pragma once

#include "analysis/profile/unknown.h"

struct process_code {
  struct recorded_process *process;
  struct native_set *native; /* of the whole run */
  struct generated_set generated;
  struct mapping_set mappings;
  struct unknown_set unknown;
};

/* Empties the process's queue of referrers, and writes their rows of `reference`. */
void references_write(struct process_code *all);

enum { STACK_CACHE_SIZE = 1 << 13 };

struct resolved_stack {
  uint32_t row;
  enum category category;    /* of the first frame */
  struct landing landing;    /* likewise; the frames are those of the instruction that is charged */
  struct unknown_site *site; /* if that frame is in no known code; it then sets both later */
};

/* For all processes. Start from {0}. */
struct stack_cache {
  struct cached_stack {
    uint64_t key; /* a hash of the process's epoch and the frames */
    struct resolved_stack stack;
  } entries[STACK_CACHE_SIZE];
  struct buffer frames; /* for the duration of one call */
  struct charge_cache charges;
};

void stack_cache_free(struct stack_cache *cache);

/* With `may_wait`, the row is 0 if the first frame is in no known code, or a caller has the id of
 * code that is not known yet, in a process that announces code. */
struct resolved_stack stacks_resolve(struct stack_cache *cache, struct process_code *all,
                                     const struct record_sample *sample, bool may_wait);
