/* Answers the requests that frame_tables.h describes, on the answerer thread. It trusts nothing in
 * shared memory. */
#pragma once

#include "protocol/stream/arena.h"

/* Start with the first two set, and the rest zero. */
struct table_answers {
  struct arena *arena;
  int descriptor;     /* the arena's */
  uint32_t seen;      /* how many requests there were at the last call */
  uint64_t next, end; /* the room that is left in the rings that were last taken */
};

/* Answers all that wait. It is cheap if there are none. */
void table_answers_give(struct table_answers *answers);
