/* What every part of a stream (see builder_state.h) knows about the process that it describes.
 *
 * The parts keep these conventions. A function that takes a record returns false if the record is
 * malformed; any other failure is remembered by the tables. `*_row` gives the number of a row in
 * the current file, and writes the row if need be. `*_forget` frees what was dead by a time.
 * `*_carry_over` describes in a new file what is still alive. */
#pragma once

#include "analysis/profile/address_map.h"
#include "analysis/profile/tables.h"
#include "protocol/base/clock.h"
#include "protocol/stream/records.h"

#define HOLD_TIME (400 * MILLISECOND) /* how long every sample waits for late reports of code */
#define DEAD_CODE_TIME (5 * SECOND)   /* how long dead code is remembered at least */

/* Sampled code whose calls, jumps and loads are still to be named; stacks.h names them. */
struct referrer {
  uint32_t row;            /* in `code` */
  struct buffer bytes;     /* owned */
  uint64_t address, time;  /* where the bytes lay, and when */
  struct mapping *mapping; /* of native code, whose addresses are those in its file; else NULL */
  bool is_stub;            /* a PLT entry that is only a target: only its GOT slot is named */
};

/* Start from {tables, serial}. */
struct recorded_process {
  struct tables *tables;
  uint64_t serial;         /* differs between the streams of a run */
  uint32_t row;            /* in `process`; 0 until the first record */
  uint32_t pid;            /* as the reader of its stream knows it */
  uint32_t first_tid;      /* its pid in its own namespace, as its records have it */
  uint64_t malformed;      /* records skipped, in this file */
  bool totals_changed;     /* since its row was last written */
  size_t additions;        /* of code, mappings and thread names, since the last forgetting */
  struct buffer referrers; /* a queue of struct referrer */

  uint64_t key_count;
  uint64_t epoch; /* 0 if a new one is due */
  uint64_t epoch_from, epoch_until;
  struct buffer changes; /* the times at which the meaning of an address changed */
  bool changes_sorted;
};

/* A key that differs from all others of the run. */
uint64_t process_new_key(struct recorded_process *process);

/* Says that some address means something else from `time` on. */
void process_note_change(struct recorded_process *process, uint64_t time);

/* A key for caches: while it stays the same, every address means the same. It changes with each
 * noted change, and whenever `time` leaves the interval between two neighbouring changes. */
uint64_t process_epoch_at(struct recorded_process *process, uint64_t time);
void process_forget_changes(struct recorded_process *process, uint64_t time);

/* Takes over the bytes. Does nothing more if there are none. */
void process_queue_referrer(struct recorded_process *process, struct referrer referrer);
