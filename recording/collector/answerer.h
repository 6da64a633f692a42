/* A thread of the collector that answers an arena's questions, which questions.h and frame_tables.h
 * describe. A process waits for its answer, so this cannot be left to the next poll. The thread
 * sleeps otherwise, takes no signal, and trusts nothing in shared memory. */
#pragma once

#include "protocol/stream/arena.h"

struct answerer;

/* `descriptor` is the arena's, and `file_list` that of temporary_file.h or -1. All three must
 * outlive the answerer. Returns NULL if the system refuses a thread. */
struct answerer *answerer_start(struct arena *arena, int descriptor, int file_list);

/* Its CPU time so far. Both accept NULL. */
uint64_t answerer_cost(const struct answerer *answerer);
void answerer_stop(struct answerer *answerer);
