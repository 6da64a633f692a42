/* What the views that rank machine code share. */
#ifndef ANALYSIS_VIEWS_CODE_H
#define ANALYSIS_VIEWS_CODE_H

#include "analysis/views/ranking.h"

/* clang-format off */
#define CODE_COLUMNS                                                                               \
  {"where", "text"}, {"id", "hidden"}, {"key", "hidden"}, {"mixed_key", "hidden"},                 \
  {"histogram_key", "hidden"}, {"source_key", "hidden"}, {"callers_key", "hidden"}
/* clang-format on */

/* The code in which a tally's samples fell, as a ranking_key. */
uint32_t code_of_tally(const struct ranking *ranking, uint32_t tally);

/* Adds the cells of RANK_COLUMNS. */
void code_add_rank_cells(struct view *view, const struct rank *rank, uint32_t code);

/* Adds the cells of CODE_COLUMNS. `at` is the offset at which its listings open, or NULL. */
void code_add_cells(struct view *view, uint32_t code, const uint64_t *at);

#endif
