/* The source lines that occur in frames, and the one that each stack's time is charged to.
 *
 * That is the innermost line that the user could change: of a guest function, or of a native one
 * whose source is in the profile and which is not machinery. So the time of a built-in or of libc
 * goes to the line that called it. Failing that it is the innermost line of any kind. */
#ifndef ANALYSIS_VIEWS_LINE_INDEX_H
#define ANALYSIS_VIEWS_LINE_INDEX_H

#include "analysis/views/ranking.h"

/* One line, or a range where that is all that is known. */
struct source_range {
  uint32_t function, line, last_line;
};

struct line_index {
  const struct source_range *places; /* the first stands for "no line" */
  uint32_t count;
  const uint32_t *place_of_frame;
  const uint32_t *charged; /* a place, by stack */
};

/* The model's index, or NULL. */
const struct line_index *line_index_of(struct model *model);

static inline uint32_t line_index_charged(const struct model *model, uint32_t tally) {
  return model->line_index->charged[model->tallies[tally].stack];
}

/* Ranks the places of one function, or with 0 of all. */
bool rank_lines(struct view *view, uint32_t function, struct ranking *ranking);

/* Adds a note if much of a ranking's time is known only to a range of lines. */
void note_ranges(const struct ranking *ranking);

/* Adds the key to the machine code of a place, if it has time of its own. */
void add_line_key(struct view *view, const struct rank *rank);

#endif
