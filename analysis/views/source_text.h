/* The lines of the source files that a profile holds, by the function that is in them.
 * Each file is split once, and kept in the model. Needs model_load_names. */
#ifndef ANALYSIS_VIEWS_SOURCE_TEXT_H
#define ANALYSIS_VIEWS_SOURCE_TEXT_H

#include "analysis/views/view.h"

/* How many lines the file of a function has; 0 if its source is missing. */
uint32_t source_line_count(struct view *view, uint32_t function);

/* A line of that file, counted from 1, without its line end. `data` is NULL if there is none,
 * or if the view's `allowed_lines` lack it. */
struct text source_line(struct view *view, uint32_t function, uint32_t line);

/* The same as a string without blanks around it and with tabs as spaces, or NULL. */
const char *source_line_trimmed(struct view *view, uint32_t function, uint32_t line);

#endif
