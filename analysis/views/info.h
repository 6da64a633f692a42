/* The notes on how a profile was recorded, which other views and the exports carry too. */
#ifndef ANALYSIS_VIEWS_INFO_H
#define ANALYSIS_VIEWS_INFO_H

#include "analysis/views/view.h"

/* Adds the notes that every view has: the profile's own, losses, cost, and why it may be empty. */
void view_add_common_notes(struct view *view);

/* A sentence, with a space before it, that recommends exact lines; "" if they were on. */
const char *view_exact_lines_advice(struct view *view);

#endif
