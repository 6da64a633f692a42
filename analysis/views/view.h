/* One call of one view: its query, the samples that its filters select, and the rows that it makes.
 *
 * To add a view, write a `void show_NAME(struct view *)` in this folder, give it a line in
 * table.def, and describe it in docs/views.md. Every viewer then has it. groups.c has short ones.
 *
 * The function is called with the profile locked and `selection` filled in. It reads its
 * parameters, loads what it needs (model.h), computes (most use ranking.h), calls VIEW_BEGIN once,
 * and adds the cells of each row from left to right. It allocates from `pool`. When something fails
 * it just returns: the failure is in the model. */
#pragma once

#include "analysis/views/model.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"

#define SELECTION_FILTERS "thread process from to category name label"

/* Appends a query's filters to `key`, but for the space-separated `except`. */
void selection_append_filters(const struct query *query, const char *except, struct buffer *key);

/* What the filters let through. An array is NULL if its filter was not given. */
struct selection {
  const bool *processes;
  const bool *tallies; /* by every filter but time */
  bool timed;
  uint64_t from, to;            /* from <= time < to */
  const struct amount *amounts; /* by tally */
  struct amount whole;          /* their sum: 100% */
  struct buffer description;    /* such as "thread 12, category jit" */
};

/* Shares of fewer samples than this get a warning: they may well be off by 15 points. */
enum { FEW_SAMPLES = 50 };

/* Past this share, time in unknown code or in cut stacks is worth telling of. */
enum { NOTABLE_MISSING_PERCENT = 5 };

struct view {
  struct model *model;
  const char *name;
  struct query query;
  struct selection selection;
  struct pool pool; /* lasts for this call */
  vmscope_rows *rows;
  const char *caveat;    /* a note on what a name was taken to mean, if that may surprise */
  uint64_t basis;        /* how many samples are 100% in its rows; 0 before the first share */
  int64_t rows_left;     /* how many more rows `limit` allows */
  struct buffer filters; /* as a query, which each key repeats */
  struct buffer scratch;
  /* Unless NULL, the only source lines to show: a source's id -> an array of bool, by line. */
  const struct map *allowed_lines;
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
static inline bool view_take_row(struct view *view) {
  return view->rows_left > 0 && view->rows_left-- > 0;
}

static inline double percent_of(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * ((double)part / (double)whole) : 0;
}

static inline double view_percent(const struct view *view, uint64_t weight) {
  return percent_of(weight, view->selection.whole.weight);
}

static inline uint64_t view_weight(const struct view *view, double percent) {
  return (uint64_t)((double)view->selection.whole.weight * percent / 100);
}

/* Adds a percent cell and a count cell. */
void view_add_share(struct view *view, struct amount amount, struct amount whole);

/* Adds a number for which 0 means not known. */
void view_add_known(struct view *view, uint64_t number);

/* Adds `number`, or a cell that is not known. */
void view_add_if(struct view *view, bool is_known, double number);

/* Adds a time as seconds since the first process started; 0 means not known. */
void view_add_time(struct view *view, uint64_t time);

/* A key is the query that opens a row. Adds the one that is `start`, such as "source?function=",
 * then `id`, then the filters. An id of 0 gives no key. */
void view_add_key(struct view *view, const char *start, int64_t id);

/* Adds the key that is `query`, then the filters not among the space-separated `replaced`. */
void view_add_query(struct view *view, const char *query, const char *replaced);

/* "name?parameter=value", escaped, in the view's pool. */
const char *view_query(struct view *view, const char *name, const char *parameter,
                       const char *value);

/* "file:line" or "file:line-last", valid until the view next makes a key or a place. With no line,
 * the file; with no file, the function's name stands for it. */
const char *view_place(struct view *view, uint32_t function, uint32_t line, uint32_t last_line);

/* Whether a function is shown by its lines: it is a guest's, or the profile has its source. */
static inline bool function_has_lines(const struct model_function *function) {
  return function->source || (function->file && !function->library);
}

/* The place of a function that has lines, else its library's name, else NULL. Valid as a place. */
const char *view_where(struct view *view, uint32_t function);

/* A sentence, with a space before it, that recommends exact lines; "" unless they would help. */
const char *view_exact_lines_advice(struct view *view);

/* A function's id; 0 for those that stand for a cut and for the unknown. */
static inline int64_t view_function_id(const struct view *view, uint32_t function) {
  return function == view->model->cut ? 0 : view->model->function_ids.of[function];
}

typedef void view_function(struct view *view);
#define VIEW(name, show, parameters, help) view_function show;
#include "analysis/views/table.def"
#undef VIEW
