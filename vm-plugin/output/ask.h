/* Asking an arena's collector for something, as questions.h describes. Each call waits for the
 * answer, unless the collector answers nobody for two seconds. None allocates or locks, so they may
 * run between vfork and exec.
 */
#pragma once

#include "protocol/stream/arena.h"

/* The ring of `slot` must be mapped. The pid is 0 if the collector cannot tell. */
struct outer_pids ask_for_pids(struct arena *arena, uint32_t slot);

/* For QUESTION_ARENA or QUESTION_FILE_LIST. Returns a descriptor that exec closes, or -1. */
int ask_for_descriptor(struct arena *arena, enum question_kind kind);
