/* The collector's thread that answers the questions of questions.h. A process waits for its answer,
 * so this cannot be left to the next poll. The tables of frame_tables.h can take seconds, and have
 * a second thread. Both sleep otherwise, take no signal, and trust nothing in shared memory. */
#pragma once

#include "recording/collector/watch_answers.h"

struct answerer;

/* `descriptor` is the arena's, and `file_list` that of temporary_file.h or -1. All three must
 * outlive the answerer. Returns NULL, with an error, if the system refuses a thread. */
struct answerer *answerer_start(struct arena *arena, int descriptor, int file_list);

/* With a `watch` of NULL, as at first, every QUESTION_WATCH is refused. When it returns, the
 * earlier function is no longer running. */
void answerer_set_watcher(struct answerer *answerer, thread_watcher *watch, void *context);

/* Its CPU time so far. Both accept NULL. */
uint64_t answerer_cost(const struct answerer *answerer);
void answerer_stop(struct answerer *answerer);
