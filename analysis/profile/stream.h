/* One process's stream of records on its way into the profile. Only builder.c uses this.
 *
 * A stream hands each record to the part that keeps that kind. A part uses only those below it:
 *
 *   samples.h                  holds samples back, then stores them
 *   stacks.h                   a sample's frames as rows, and what sampled code refers to
 *   generated.h, native.h      the rows of code
 *   descriptions.h, threads.h
 *   process.h, tables.h        what all of them share
 *
 * Order: stream_create; stream_add, stream_flush and stream_forget as often as wanted; stream_flush
 * with FOREVER; stream_destroy. A rotation is stream_cut, a commit, stream_leave_file, the change
 * of files, and stream_carry_over, all with the same `now`. */
#ifndef ANALYSIS_PROFILE_STREAM_H
#define ANALYSIS_PROFILE_STREAM_H

#include "analysis/profile/samples.h"

/* What the streams of a run share. */
struct run_parts {
  struct tables *tables;
  struct function_set functions;
  struct map libraries;
  struct native_set native;
  struct buffer labels;
  struct unwritten unwritten;
  struct stack_cache stack_cache;
};

struct builder_stream {
  struct builder *builder; /* this and `next` are the builder's own */
  struct builder_stream *next;

  struct recorded_process process;
  struct process_code code;
  struct thread_set threads;
  struct label_sets labels;
  struct sample_queue samples;
  struct map remarks;

  struct record *process_record;       /* its RECORD_PROCESS, or NULL */
  uint64_t latest;                     /* the latest time of any record */
  struct totals totals, totals_before; /* the latest, and those at the start of this file */
  struct buffer checkpoints;           /* of the last HOLD_TIME, oldest first */
  uint64_t resumed_real; /* the date from which this file has the process; 0 in its first file */
  size_t survivors;      /* how many things were left by the last forgetting */
};

/* NULL when out of memory. */
struct builder_stream *stream_create(struct run_parts *run, uint64_t serial);
void stream_destroy(struct builder_stream *stream);

/* Skips and counts a malformed record. */
void stream_add(struct builder_stream *stream, const struct record *record);

/* Writes what has waited long enough by `now`; FOREVER means that the process has ended. */
void stream_flush(struct builder_stream *stream, uint64_t now);

/* Frees what has long been dead, if enough was added since the last time to be worth the pass. */
void stream_forget(struct builder_stream *stream, uint64_t now);

/* Ends the current file's samples and totals at one moment. */
void stream_cut(struct builder_stream *stream, uint64_t now);

/* Frees all that only the finished file needed. */
void stream_leave_file(struct builder_stream *stream, uint64_t now);
void stream_carry_over(struct builder_stream *stream, uint64_t now);

#endif
