/* The rows of native code, which all processes share: a piece's name, bytes, lines and source. Each
 * is written when a sample first needs it. Code whose bytes are new to the file is queued as a
 * referrer of `process`, to be written before `mapping` is forgotten. */
#ifndef ANALYSIS_PROFILE_NATIVE_H
#define ANALYSIS_PROFILE_NATIVE_H

#include "analysis/profile/libraries.h"

/* What the current file has. Start from {0}. */
struct native_set {
  struct map pieces;  /* a row in `code` -> which of its parts are written */
  struct map sources; /* library and path -> 1 + row in `source`, which may be 0 */
  struct map sites;   /* a sampled address -> 1 + index in `site_frames` */
  struct buffer site_frames;
};

/* Appends to `frames` the rows of the frames at an address in the file of `mapping`, and returns
 * its category. `leaf` says that the sample fell there. */
enum category native_add_frames(struct native_set *set, struct recorded_process *process,
                                struct mapping *mapping, uint64_t address, uint64_t time,
                                bool machinery, bool leaf, struct buffer *frames);

/* The row of a piece that sampled code refers to. A small one gets its bytes stored, so that a call
 * can be followed into it. */
uint32_t native_target_row(struct native_set *set, struct recorded_process *process,
                           struct mapping *mapping, const struct native_piece *piece,
                           uint64_t time);

/* Frees everything, which also readies the set for a new file. */
void native_reset(struct native_set *set);

#endif
