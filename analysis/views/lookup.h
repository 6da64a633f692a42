/* From what a user typed to one function, piece of code or library.
 *
 * Each reads a parameter that holds an id, "#" and an id, or a name. They give 0 on failure, with a
 * message that lists the candidates if there were several. */
#ifndef ANALYSIS_VIEWS_LOOKUP_H
#define ANALYSIS_VIEWS_LOOKUP_H

#include "analysis/views/view.h"

/* From `function`: the name, else FILE:LINE of the definition or of a line in it, else a part of
 * the name. */
uint32_t lookup_function(struct view *view);

/* From `library`: the name or path, else a part of the name. */
uint32_t lookup_library(struct view *view);

/* From `code`, as lookup_code_named does. */
uint32_t lookup_code(struct view *view);

/* The code with this name or these first words; else the code that runs the function of this name
 * or around this FILE:LINE; else the code with this in its name. NULL means the hottest generated
 * code, else the hottest. */
uint32_t lookup_code_named(struct view *view, const char *name);

#endif
