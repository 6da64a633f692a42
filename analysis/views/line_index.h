/* The source lines that occur in frames, and the one that each stack's time is charged to.
 *
 * That is the innermost line that the user could change: of a guest function, or of a native one
 * whose source is in the profile and which is neither machinery nor vmscope's own. So the time of a
 * built-in or of libc goes to the line that called it. Failing that it is the innermost line of any
 * kind.
 *
 * No line is charged through a part of the program that has no lines, or through a cut. Such time
 * goes to a place with a `line` of 0 in its own function, or in the guest function that called
 * it. */
#pragma once

#include "analysis/views/ranking.h"

struct line_index {
  const struct source_range *places; /* the first has neither a line nor a function */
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

/* ---- The text of lines ---- */

/* The lines of the source files that a profile holds, by the function that is in them.
 * Each file is split once, and kept in the model. Needs model_load_names. */

/* Adds the note that a function's source is missing, and says how it might be found. */
void source_note_missing(struct view *view, uint32_t function);

/* How many lines the file of a function has; 0 if its source is missing. */
uint32_t source_line_count(struct view *view, uint32_t function);

/* A line of that file, counted from 1, without its line end. `data` is NULL if there is none,
 * or if the view's `allowed_lines` lack it. */
struct text source_line(struct view *view, uint32_t function, uint32_t line);

/* The same as a string without blanks around it and with tabs as spaces, or NULL. */
const char *source_line_trimmed(struct view *view, uint32_t function, uint32_t line);
