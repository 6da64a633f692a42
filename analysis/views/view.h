/* One call of one view: its query, the samples that its filters select, and the rows it makes.
 *
 * A view is a function that calls view_begin and adds cells to `rows`. When something fails it just
 * returns: the failure is in the model. */
#ifndef ANALYSIS_VIEWS_VIEW_H
#define ANALYSIS_VIEWS_VIEW_H

#include "analysis/views/model.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"

/* What the filters let through. An array is NULL if its filter was not given. */
struct selection {
  const bool *processes;
  const bool *tallies; /* by every filter but time */
  uint32_t category;
  bool timed;
  uint64_t from, to;            /* samples lie at or after the one and before the other */
  const struct amount *amounts; /* by tally */
  struct amount whole;          /* their sum: 100% */
  struct buffer description;    /* such as "thread 12, category jit" */
};

struct view {
  struct model *model;
  const char *name;
  struct query query;
  struct selection selection;
  struct pool pool; /* lasts for this call */
  vmscope_rows *rows;
  const char *caveat;    /* a note on what a name was taken to mean, if that may surprise */
  int64_t room;          /* how many more rows `limit` allows */
  struct buffer carried; /* the filters, as each key repeats them */
  struct buffer scratch;
};

/* Whether nothing has failed, memory from the view's pool included. */
bool view_ok(struct view *view);

/* As model_fail. A lack of memory comes first, since it may be why something was not found. */
#define view_fail(view, ...) (view_ok(view), model_fail((view)->model, __VA_ARGS__))

/* Read a parameter as query_integer and query_number do. */
bool view_integer(struct view *view, const char *name, int64_t least, int64_t most, int64_t *value);
bool view_number(struct view *view, const char *name, double least, double most, double *value);

/* Makes the rows. The title gets the filters' description after it. */
void view_begin(struct view *view, const struct column *columns, size_t count, const char *title);
#define VIEW_BEGIN(view, columns, title)                                                           \
  view_begin(view, columns, sizeof(columns) / sizeof *(columns), title)

/* Asked before each row: whether `limit` allows another. */
static inline bool view_take_row(struct view *view) { return view->room > 0 && view->room-- > 0; }

static inline double percent_of(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * ((double)part / (double)whole) : 0;
}

static inline double view_percent(const struct view *view, uint64_t weight) {
  return percent_of(weight, view->selection.whole.weight);
}

/* Adds a percent cell and a count cell. */
void view_add_share(struct view *view, struct amount amount, uint64_t whole_weight);

/* Adds a number for which 0 means not known. */
void view_add_known(struct view *view, uint64_t number);

/* Adds a time as seconds since the first process started; 0 means not known. */
void view_add_time(struct view *view, uint64_t time);

/* Adds the key that is `start`, such as "source?function=", then `id`, then the filters. An id of 0
 * gives no key. */
void view_add_key(struct view *view, const char *start, int64_t id);

/* Adds the key that is `query`, then the filters not among the space-separated `replaced`. */
void view_add_query(struct view *view, const char *query, const char *replaced);

/* "name?parameter=value", escaped, in the view's pool. */
const char *view_query(struct view *view, const char *name, const char *parameter,
                       const char *value);

/* "file:line" or "file:line-last", valid until the view next makes a key or a place. With no line,
 * the file; with no file, the function's name stands for it. */
const char *view_place(struct view *view, uint32_t function, uint32_t line, uint32_t last_line);

/* A function's id; 0 for those that stand for a cut and for the unknown. */
static inline int64_t view_function_id(const struct view *view, uint32_t function) {
  return function == view->model->cut ? 0 : view->model->function_ids.of[function];
}

/* Runs `work` as a view of the samples that pass `filters`, a query. It must call view_begin; its
 * rows get the notes of every view. */
typedef void view_work(struct view *view, void *context);
vmscope_status view_with_filters(int64_t profile, const char *filters, view_work *work,
                                 void *context, vmscope_rows **rows);

/* The views. */
typedef void view_function(struct view *view);
view_function show_info, show_categories, show_threads, show_processes, show_labels, show_libraries,
    show_code, show_code_at, show_match, show_functions, show_callers, show_callees, show_tree,
    show_inverted_tree, show_family, show_lines, show_allocations, show_source, show_instructions,
    show_mixed, show_regions, show_prologs, show_aborts, show_events, show_mappings, show_histogram,
    show_timeline, show_samples, show_stack;

/* The rows of analysis_stack_at. */
void show_stack_at(struct view *view, int64_t address);

/* A sentence, with a space before it, that recommends exact lines; "" if they were on. */
const char *view_exact_lines_advice(struct view *view);

/* Adds the notes that every view has: the profile's own, losses, and why it may be empty. */
void view_add_common_notes(struct view *view);

#endif
