/* The code of one process that nobody announced, grouped into ranges of addresses.
 *
 * A range grows from the snippets of its samples. It takes from each only the sampled instruction,
 * and those that run after it by falling through or by a direct jump. It never reads on past a
 * call, a return or a trap, where a VM may keep data. Ranges that come to overlap are joined.
 *
 * A range ends when a snippet shows other bytes in its place, so each sample stays with the bytes
 * of its own instant. A sample without a snippet goes to a range that is a page, and has no bytes.
 *
 * Ranges last for one file. process.h has the conventions. */
#pragma once

#include "analysis/machine/control_flow.h"
#include "analysis/profile/process.h"
#include "protocol/stream/snippet.h"

struct code_range {
  uint64_t start;
  struct buffer bytes; /* BYTE_NOT_COPIED between its instructions; empty for a page */
  struct buffer marks; /* what is known about each byte */
  uint64_t born, died;
  /* Ranges that follow each other as their code is relocated are one function, which is named by
   * this address. Else it is 0, and the range has a function of its own. */
  uint64_t lineage;
  uint32_t row, function, own_function;
  bool is_changed;              /* since its rows were written */
  struct code_range *successor; /* if it has died by being relocated */
  struct code_range *whole;     /* the one that it has become a part of, or NULL */
};

/* Start from {process}. */
struct range_set {
  struct recorded_process *process;
  struct buffer all;    /* pointers */
  struct buffer living; /* pointers to those with bytes, by address; no two overlap */
  struct map pages;     /* by number */
  size_t size;          /* of the bytes of all, which has a limit */
  uint64_t latest;      /* the time of the latest sample; for the owner to set */
};

/* Each gives the range for an address at `time`, or NULL for lack of memory. The first takes an
 * instruction that was about to run, and a snippet or NULL. The second takes the last byte of a
 * call that has yet to return. */
struct code_range *ranges_add_instruction(struct range_set *set, uint64_t address, uint64_t time,
                                          const struct snippet *snippet);
struct code_range *ranges_add_call(struct range_set *set, uint64_t address, uint64_t time);

static inline struct code_range *range_whole(struct code_range *range) {
  while (range->whole) range = range->whole;
  return range;
}

/* Whether other code has been seen in its place since, and not just its own, relocated. */
bool range_was_replaced(struct code_range *range);

/* Compares its instructions with the `bytes` at `address`, as far as they overlap. See
 * instruction_is_relocated. */
enum likeness { CODE_IS_SAME, CODE_IS_RELOCATED, CODE_DIFFERS };
enum likeness range_compare(const struct code_range *range, uint64_t address, struct text bytes);

/* Copies the range's instructions into the `size` bytes that lay at `address`. */
void range_copy_into(const struct code_range *range, uint64_t address, char *bytes, size_t size);

void range_read_flow(struct range_set *set, const struct code_range *range,
                     struct control_flow *flow);

/* Writes its rows, in place of the earlier ones. The second only removes those. */
void range_write(struct range_set *set, struct code_range *range);
void range_erase(struct range_set *set, struct code_range *range);

/* Frees everything, which also readies the set for a new file. */
void ranges_reset(struct range_set *set);
