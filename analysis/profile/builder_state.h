/* The builder's state. Only builder.c and its test use this.
 *
 * A stream hands each record to the part that keeps that kind. A part uses only those below it:
 *
 *   samples.h                  holds samples back, then stores them
 *   stacks.h                   a sample's frames as rows, and what sampled code refers to
 *   unknown.h, ranges.h        code that nobody announced, and names that come late
 *   charges.h                  the instruction that took a sample's time
 *   generated.h, native.h      the rows of code
 *   descriptions.h, threads.h
 *   process.h, tables.h        what all of them share */
#pragma once

#include "analysis/profile/samples.h"

struct builder {
  bool outlives_files;
  struct builder_stream *streams; /* the open ones, oldest first */
  uint64_t stream_count;          /* of all that were ever opened */
  struct map remarks;             /* the properties and notes of the whole run */

  /* What the streams share. */
  struct tables *tables;
  struct function_set functions;
  struct map libraries;
  struct native_set native;
  struct buffer labels;
  struct text source_path;
  struct unwritten unwritten;
  struct stack_cache stack_cache;
};

struct builder_stream {
  struct builder *builder;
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
  uint64_t resumed, resumed_real; /* from when this file has the process; 0 in its first file */
  bool is_closing;                /* its process has ended, but its samples wait for a download */
  size_t survivors;               /* how many things were left by the last forgetting */
};
