/* Applies the filters that every view takes, and reads samples one by one. A filter of time makes
 * this unpack every batch in its range; the others cost one pass over the tallies. */
#pragma once

#include "analysis/views/view.h"

/* Fills view->selection, view->filters and view->rows_left from the query. */
bool selection_make(struct view *view);

struct selected_sample {
  uint64_t time, weight;
  uint32_t tally;
};

/* Passes the selected samples to `visit`, some at a time. Batches come by their first time, and may
 * overlap. `visit` may lower `*before`, the time from which on it wants no more. */
typedef void samples_visitor(void *context, const struct selected_sample *samples, size_t count);
bool selection_read_samples(struct view *view, const uint64_t *before, samples_visitor *visit,
                            void *context);

/* Whether the process and time filters let through something that is not a sample. */
static inline bool selection_has_event(const struct selection *selection, uint32_t process,
                                       uint64_t time) {
  return (!selection->processes || selection->processes[process]) && time >= selection->from &&
         time < selection->to;
}

/* A list for an error message, which says how many it leaves out. Start from {0}. */
struct choices {
  struct buffer text;
  size_t count;
};
bool choices_add(struct choices *choices); /* counts one; if true, append it to `text` */
const char *choices_end(struct choices *choices, struct pool *pool); /* frees the list */

/* Reads "123", or "#123" if `marked`. Gives 0 for anything else. */
int64_t parse_id(const char *text, bool marked);

/* ---- From what a user typed to one function, piece of code or library, in lookup.c ---- */

/* Each reads a parameter that holds an id, "#" and an id, or a name. They give 0 on failure, with a
 * message that lists the candidates if there were several. */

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
