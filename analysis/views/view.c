#include "analysis/views/view.h"

#include "analysis/views/database.h"
#include "protocol/base/clock.h"

static bool has_word(const char *words, const char *word) {
  size_t size = strlen(word);
  for (const char *at = words; size && (at = strstr(at, word)); at++)
    if ((at == words || at[-1] == ' ') && (at[size] == ' ' || !at[size])) return true;
  return false;
}

void selection_append_filters(const struct query *query, const char *except, struct buffer *key) {
  for (size_t i = 0; i < query->count; i++) {
    const char *name = query->parameters[i].name;
    if (has_word(SELECTION_FILTERS, name) && !has_word(except, name))
      query_append(key, name, query->parameters[i].value);
  }
}

bool view_ok(struct view *view) {
  if (view->pool.failed || view->scratch.failed || view->filters.failed ||
      view->selection.description.failed)
    return model_fail(view->model, VMSCOPE_NO_MEMORY, "out of memory");
  return model_ok(view->model);
}

bool view_integer(struct view *view, const char *name, int64_t least, int64_t most,
                  int64_t *value) {
  if (view_ok(view)) view->model->status = query_integer(&view->query, name, least, most, value);
  return view_ok(view);
}

bool view_number(struct view *view, const char *name, double least, double most, double *value) {
  if (view_ok(view)) view->model->status = query_number(&view->query, name, least, most, value);
  return view_ok(view);
}

void view_begin(struct view *view, const struct column *columns, size_t count, const char *title) {
  struct buffer *filters = &view->selection.description;
  view->rows = rows_create(columns, count);
  if (filters->size)
    rows_set_title(view->rows, "%s [%s]", title, buffer_string(filters));
  else
    rows_set_title(view->rows, "%s", title);
}

void view_add_share(struct view *view, struct amount amount, struct amount whole) {
  view->basis = whole.samples;
  rows_add_double(view->rows, percent_of(amount.weight, whole.weight));
  rows_add_integer(view->rows, (int64_t)amount.samples);
}

void view_add_known(struct view *view, uint64_t number) {
  if (number)
    rows_add_integer(view->rows, (int64_t)number);
  else
    rows_add_nothing(view->rows);
}

void view_add_if(struct view *view, bool is_known, double number) {
  if (is_known)
    rows_add_double(view->rows, number);
  else
    rows_add_nothing(view->rows);
}

void view_add_time(struct view *view, uint64_t time) {
  uint64_t origin = view->model->origin;
  view_add_if(view, time, time > origin ? (double)(time - origin) / SECOND : 0);
}

static struct buffer *start_scratch(struct view *view, const char *start) {
  view->scratch.size = 0;
  buffer_add_string(&view->scratch, start);
  return &view->scratch;
}

void view_add_key(struct view *view, const char *start, int64_t id) {
  if (!id) {
    rows_add_nothing(view->rows);
    return;
  }
  struct buffer *key = start_scratch(view, start);
  buffer_add_decimal(key, (uint64_t)id);
  if (view->filters.size) buffer_add_string(key, "&");
  buffer_add(key, view->filters.data, view->filters.size);
  rows_add_string(view->rows, buffer_string(key));
}

void view_add_query(struct view *view, const char *query, const char *replaced) {
  struct buffer *key = start_scratch(view, query);
  selection_append_filters(&view->query, replaced, key);
  rows_add_string(view->rows, buffer_string(key));
}

const char *view_query(struct view *view, const char *name, const char *parameter,
                       const char *value) {
  struct buffer *query = start_scratch(view, name);
  buffer_add_string(query, "?");
  query_append(query, parameter, value);
  return pool_string(&view->pool, text_of(buffer_string(query)));
}

const char *view_place(struct view *view, uint32_t function, uint32_t line, uint32_t last_line) {
  const struct model_function *known = &view->model->functions[function];
  struct buffer *place = start_scratch(view, known->file ? known->short_file : known->name);
  if (line) {
    buffer_add_string(place, ":");
    buffer_add_decimal(place, line);
  }
  if (line && last_line > line) {
    buffer_add_string(place, "-");
    buffer_add_decimal(place, last_line);
  }
  return buffer_string(place);
}

const char *view_where(struct view *view, uint32_t function) {
  const struct model_function *known = &view->model->functions[function];
  if (function_has_lines(known)) return view_place(view, function, known->line, 0);
  return known->library ? view->model->libraries[known->library].name : NULL;
}

const char *view_exact_lines_advice(struct view *view) {
  struct table_reading reading =
      reading_begin(view->model,
                    "SELECT 1 FROM property WHERE key = 'coarse_code' AND NOT EXISTS"
                    " (SELECT 1 FROM property WHERE key = 'exact_lines' AND value = '1')",
                    NULL);
  bool would_help = reading_next(&reading);
  reading_end(&reading);
  return would_help ? " Record with --exact-lines to know more." : "";
}
