/* Answers a QUESTION_WATCH: finds the thread that asks, and has perf events put on it. */
#pragma once

#include "protocol/stream/arena.h"
#include "protocol/vmscope.h"

#include <sys/types.h>

/* Runs on the answerer's thread. `tid` is a thread of ours or of a descendant, as we number it. */
typedef vmscope_status thread_watcher(void *context, pid_t tid);

/* Returns whether the thread is watched. If not, the reason is left in `launches`. */
bool watch_answer(struct launches *launches, const struct question *question, thread_watcher *watch,
                  void *context);

/* Leaves vmscope_error() for the notes, as the reason why a program was not sampled. */
void watch_explain(struct launches *launches);
