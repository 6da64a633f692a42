/* The frames of one process that lie in no known code, and the names that reach them later.
 *
 * Each such address is a site, with a row in `frame` of its own. So its samples can be stored at
 * once, and need no memory. When its range grows, or code is announced there, that one row is
 * written again, and so are the tallies whose first frame it is.
 *
 * Code whose report has a time names only the samples from that time on. A perf map has no times,
 * so its entry also names earlier samples, unless they ran other instructions than it has.
 *
 * Order: unknown_add_frame and unknown_add_tally for each sample; unknown_write before each commit.
 * Sites last for one file. process.h has the conventions. */
#pragma once

#include "analysis/profile/charges.h"
#include "analysis/profile/ranges.h"

struct unknown_site;

/* Start from {process, generated, {process}}. */
struct unknown_set {
  struct recorded_process *process;
  struct generated_set *generated;
  struct range_set ranges;
  struct map snippets;      /* by id */
  struct buffer sites;      /* pointers to those that have no name yet */
  struct map latest_sites;  /* by address and role */
  size_t site_count;        /* of all that this file has had, which has a limit */
  bool has_news;            /* some site or range is still to be written */
  uint64_t code_considered; /* the generated set's `arrivals` when all sites were last offered */
};

bool unknown_add_snippet(struct unknown_set *set, const struct record *record);

/* Of a FRAME_ADDRESS. For a return address it is one less, so that it lies inside the call. */
static inline uint64_t address_of(const struct frame *frame) {
  return frame->value - (frame->flags & FRAME_RETURN ? 1 : 0);
}

/* How a sample came to be at an address. */
struct site_role {
  enum activity activity;
  bool is_first, is_machinery;
};

/* Appends the row of a FRAME_ADDRESS to `rows`. The site is NULL if there is no room for more, and
 * valid for as long as the process's epoch lasts. */
struct unknown_site *unknown_add_frame(struct unknown_set *set, const struct frame *frame,
                                       uint64_t time, struct site_role role, struct buffer *rows);

/* Says that a tally's first frame is the site's. With `has_category`, that is the sample's own. */
void unknown_add_tally(struct unknown_set *set, struct unknown_site *site, uint32_t tally,
                       uint32_t stack, bool has_category);

/* Names what can be named by `now`, and writes what has changed. With FOREVER, it waits for no
 * more of a map that is being read. */
void unknown_write(struct unknown_set *set, struct charge_cache *charges, uint64_t now);

/* Returns how many snippets are left. */
size_t unknown_forget(struct unknown_set *set, uint64_t time);

/* Frees the sites and ranges of the finished file. */
void unknown_leave_file(struct unknown_set *set);
void unknown_free(struct unknown_set *set);
