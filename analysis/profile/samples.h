/* The samples of one process. Each is held for HOLD_TIME, since the report of its code may come
 * late, and longer if code of its stack is not known. Then it is resolved, counted in its tally,
 * and packed into a batch in time order. process.h has the conventions. */
#pragma once

#include "analysis/profile/format.h"
#include "analysis/profile/stacks.h"
#include "analysis/profile/threads.h"
#include "analysis/profile/unwritten.h"

/* A batch that is written again as it grows, so that the overhead of a row is paid rarely. */
struct open_batch {
  uint32_t row; /* 0 if none is open */
  uint32_t count;
  bool changed;
  uint64_t first_time;
  struct packed_sample last;
  struct buffer samples;
};

/* Start with the pointers set, and the rest zero. */
struct sample_queue {
  struct recorded_process *process;
  struct process_code *code;
  struct thread_set *threads;
  struct label_sets *labels;
  struct stack_cache *stack_cache;
  struct unwritten *unwritten;

  uint64_t received, received_weight; /* in all files */
  uint64_t stored, discarded;         /* in this file */
  struct buffer held, held_index;     /* the records that wait, and the time and offset of each */
  size_t held_limit;                  /* the size at which to release some without a commit */
  uint64_t cleared;                   /* samples from before this time are discarded */
  struct open_batch batches[2];       /* the second takes samples that waited longer than others */
};

bool samples_add(struct sample_queue *queue, const struct record *record);

/* Stores the samples that have waited long enough by `now`; FOREVER means all. */
void samples_release(struct sample_queue *queue, uint64_t now);

/* Whether a sample waits for a debug file to be downloaded. */
bool samples_await_downloads(struct sample_queue *queue);

/* Writes the open batches; with `close`, they take no more samples. */
void samples_write(struct sample_queue *queue, bool close);

/* Discards the samples from before `time`, also those that this file already has. */
void samples_clear(struct sample_queue *queue, uint64_t time);

/* The time of the earliest sample that waits, or FOREVER. */
uint64_t samples_earliest(const struct sample_queue *queue);

/* The time of the waiting sample that brought `received_weight` to `weight`. FOREVER if that is the
 * latest sample, or is not later than `earliest`. */
uint64_t samples_time_of_weight(const struct sample_queue *queue, uint64_t weight,
                                uint64_t earliest);

/* The weight of the samples up to `time` that still wait. */
uint64_t samples_waiting_weight(const struct sample_queue *queue, uint64_t time);
void samples_free(struct sample_queue *queue);
