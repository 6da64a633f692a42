/* Answers the requests that frame_tables.h describes. It trusts nothing in shared memory. */
#pragma once

#include "protocol/stream/arena.h"

/* Start with the first two set, and the rest zero. */
struct table_answers {
  struct arena *arena;
  int descriptor;     /* the arena's */
  uint64_t next, end; /* the room that is left in the rings that were last taken */
};

/* Answers all that wait. */
void table_answers_give(struct table_answers *answers);
