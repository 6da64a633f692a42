/* Copies the code that a sample fell in, as protocol/stream/snippet.h describes, from outside.
 *
 * We hear of a sample some time after it was taken, and the code may have changed since. So a
 * snippet has only bytes that were the same in one copy from before the sample and one from after
 * it. The first samples in a page get none. */
#pragma once

#include "analysis/machine/way_out.h"
#include "protocol/base/map.h"
#include "protocol/stream/snippet.h"

/* Of one process. Start from {0}. */
struct watched_pages {
  struct map by_number;
  struct sent_snippets *sent;
};

/* Gives the first frame of a sample its snippet, if one can be had. Returns whether `snippet` is to
 * be sent. */
bool watched_pages_add_snippet(struct watched_pages *pages, const struct code_reader *code,
                               struct frame *frame, uint64_t time, struct snippet *snippet);
void watched_pages_free(struct watched_pages *pages);
