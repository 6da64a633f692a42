/* What the views that rank functions share. */
#ifndef ANALYSIS_VIEWS_FUNCTIONS_H
#define ANALYSIS_VIEWS_FUNCTIONS_H

#include "analysis/views/ranking.h"

/* clang-format off */
#define FUNCTION_COLUMNS                                                                           \
  {"where", "text"}, {"id", "hidden"}, {"callers_key", "hidden"}, {"callees_key", "hidden"},       \
  {"source_key", "hidden"}, {"key", "hidden"}
/* clang-format on */

/* Adds the cells of RANK_COLUMNS. */
void function_add_rank_cells(struct view *view, const struct rank *rank, uint32_t function);

/* Adds the cells of FUNCTION_COLUMNS. `opens` starts the key, as in "callers?function="; with NULL
 * the row opens the function's source, or else its code, or else what it calls. */
void function_add_cells(struct view *view, const struct rank *rank, uint32_t function,
                        const char *opens);

#endif
