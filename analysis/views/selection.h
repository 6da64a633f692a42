/* The filters that every view takes, and reading samples one by one. */
#ifndef ANALYSIS_VIEWS_SELECTION_H
#define ANALYSIS_VIEWS_SELECTION_H

#include "analysis/views/view.h"

#define SELECTION_FILTERS "thread process from to category name label"

/* Fills view->selection, view->carried and view->room from the query. */
bool selection_make(struct view *view);

/* Appends a query's filters to `key`, but for the space-separated `except`. */
void selection_append_filters(const struct query *query, const char *except, struct buffer *key);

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
static inline bool selection_has_moment(const struct selection *selection, uint32_t process,
                                        uint64_t time) {
  return (!selection->processes || selection->processes[process]) && time >= selection->from &&
         time < selection->to;
}

/* A list for an error message, which says how many it leaves out. Start from {0}. */
struct choices {
  struct buffer text;
  size_t count;
};
bool choices_wanted(struct choices *choices); /* counts one; if true, append it to `text` */
const char *choices_end(struct choices *choices, struct pool *pool);

/* Reads "123", or "#123" if `marked`. Gives 0 for anything else. */
int64_t parse_id(const char *text, bool marked);

#endif
