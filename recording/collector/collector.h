/* The collector is the reading end of an arena: it makes one, and moves what a tree of processes
 * records there into a builder. It trusts nothing in shared memory. Not thread-safe.
 *
 * It starts no process, takes no signal and never sleeps. Its owner hands collector_arena_path to
 * the recorders, calls collector_poll whenever collector_due has come, and ends with
 * collector_finish. Nothing is committed before a first process has reported. */
#pragma once

#include "analysis/profile/builder.h"
#include "recording/collector/watch_answers.h"

struct collector;

struct collector_options {
  const char *start_options; /* the query that the recorders start with */
  bool paused;               /* leave starting to the program */
  size_t ring_capacity;      /* for each process, within the limits in struct arena */
  /* If not 0, only this many nanoseconds are kept, in memory, and written by collector_finish. */
  uint64_t window;
};

/* `builder` stays the caller's, and must outlive the collector. With a window it may be
 * NULL, if collector_finish is never called. */
vmscope_status collector_create(struct builder *builder, const struct collector_options *options,
                                struct collector **collector);

/* Lets processes in containers join, by starting the threads of answerer.h. Where the system
 * refuses a thread, a note counts them. Call it before any process joins. */
void collector_start_answering(struct collector *collector, int file_list);

/* From now on `watch` answers the processes that ask to be sampled from outside; with NULL, nothing
 * does. The second refuses them all, with vmscope_error() as the reason. */
void collector_offer_watching(struct collector *collector, thread_watcher *watch, void *context);
void collector_refuse_watching(struct collector *collector);

/* The value for ARENA_VARIABLE. */
const char *collector_arena_path(const struct collector *collector);

/* The arena, for setting what `run` asks of its processes; and its descriptor, for attaching. */
struct arena *collector_arena(const struct collector *collector);
int collector_arena_descriptor(const struct collector *collector);

/* Changes what the arena asks for. Processes that have attached follow when they are told. */
vmscope_status collector_set_options(struct collector *collector, const char *start_options,
                                     bool paused);

/* Reads every ring, lets go of the processes that have ended, and commits if it is time to. After a
 * failure the recorders have been told to stop, and only collector_destroy is left to call. */
vmscope_status collector_poll(struct collector *collector);

/* Call it after builder_rotate, so that each file has only its own part of the collector's cost. */
void collector_begin_file(struct collector *collector);

/* When the next poll should come, by clock_now. */
uint64_t collector_due(const struct collector *collector);

/* Says that another source has added to the builder. The collector then commits and finishes it
 * even if no process reports here, and its cost is that of our whole process. */
void collector_share_builder(struct collector *collector);

/* Whether any process has reported so far, here or to that other source. */
bool collector_has_heard(const struct collector *collector);

/* How many processes are being read now. */
size_t collector_process_count(const struct collector *collector);

/* Of all processes so far: counts and times are summed, but `elapsed` is the longest. */
struct totals collector_totals(const struct collector *collector);

/* For a collector with a window: gives what it holds by now to `builder`, and goes on. It uses no
 * descriptor. */
vmscope_status collector_copy(const struct collector *collector, struct builder *builder);

/* Tells the recorders to stop, reads what is left and finishes the builder. */
vmscope_status collector_finish(struct collector *collector);

/* For a run in which no process reported: always fails, with the cause and the way out. */
vmscope_status collector_explain_silence(const struct collector *collector, const char *command);

/* Also tells the recorders to stop. Accepts NULL. */
void collector_destroy(struct collector *collector);
