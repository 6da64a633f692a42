/* The primitive `row_query`: which query opens a row in a given way. */
#include "analysis/browser/row_query.h"

#include "analysis/views/selection.h"
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>

enum { MAX_STEPS = 6 }; /* from a category down to an instruction, with some to spare */

static const struct way {
  const char *name;   /* also that of the view that it leads to, except for "open" */
  const char *column; /* holds the query, in a row that leads straight there */
  bool descends;      /* from any other row, it goes down through the hottest rows */
} WAYS[] = {{"open", "key", false},
            {"callers", "callers_key", false},
            {"callees", "callees_key", false},
            {"source", "source_key", true},
            {"instructions", "instructions_key", true},
            {"mixed", "mixed_key", true},
            {"histogram", "histogram_key", true}};
enum { WAY_COUNT = sizeof WAYS / sizeof *WAYS };

static bool names_view(const char *query, const char *view) {
  return strcspn(query, "?") == strlen(view) && strncmp(query, view, strlen(view)) == 0;
}

static const struct way *find_way(const char *how) {
  for (const struct way *way = WAYS; way < WAYS + WAY_COUNT; way++)
    if (names_view(how, way->name)) return way;
  return NULL;
}

bool row_way_exists(const char *how) { return find_way(how) != NULL; }

static const char *parameters_of(const char *query) {
  const char *mark = strchr(query, '?');
  return mark ? mark + 1 : "";
}

/* The view in which to search for what lies under a key. Callers and callees lead away from a
 * function, and the keys of a listing lead away from its code, so those are replaced. */
static vmscope_status view_below(int64_t profile, const char *key, vmscope_rows **rows) {
  struct query parameters;
  struct buffer query = {0};
  vmscope_status status = query_parse(&parameters, parameters_of(key));
  const char *code = query_get(&parameters, "code");
  if (names_view(key, "callers") || names_view(key, "callees")) {
    buffer_format(&query, "code-at?%s", parameters_of(key));
  } else if (names_view(key, "instructions") && code) {
    buffer_format(&query, "match?text=#%s", code); /* a key names code by its id */
    selection_append_filters(&parameters, "", &query);
  } else {
    buffer_add_string(&query, key);
  }
  const char *text = buffer_string(&query);
  if (!status) status = query.failed ? error_no_memory() : analysis_view(profile, text, rows);
  buffer_free(&query);
  query_free(&parameters);
  return status;
}

/* The hottest row that opens, or SIZE_MAX. Only generated code has bytecode and IR, so on the way
 * to `mixed` it comes before any other. */
static size_t hottest_row(const vmscope_rows *rows, const struct way *way) {
  size_t hottest = SIZE_MAX;
  double most = 0;
  for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
    double heat = cell_string(rows, row, "key") ? cell_number(rows, row, "self_percent") : 0;
    if (heat > 0 && names_view("mixed", way->name) && cell_is(rows, row, "category", "jit"))
      heat += 100;
    if (heat <= most) continue;
    hottest = row;
    most = heat;
  }
  return hottest;
}

/* Sets `query` to the row's key for `way` and returns true; or else to its plain key, if the way
 * goes on from there, or to nothing. */
static bool take_key(const vmscope_rows *rows, size_t row, const struct way *way,
                     struct buffer *query) {
  const char *direct = cell_string(rows, row, way->column);
  const char *key = direct || !way->descends ? direct : cell_string(rows, row, "key");
  query->size = 0;
  if (key) buffer_format(query, "%s%s", key, strchr(key, '?') ? "" : "?");
  return direct || (key && names_view(key, way->name));
}

/* Leaves `query` empty if the row does not open that way. The filters among `given` are added to
 * the first key, from which each view hands them to the next. */
static vmscope_status find_query(int64_t profile, const vmscope_rows *rows, size_t row,
                                 const struct way *way, const struct query *given,
                                 struct buffer *query) {
  bool found = take_key(rows, row, way, query);
  if (query->size) selection_append_filters(given, "", query);
  for (int step = 0; !found && query->size && step < MAX_STEPS; step++) {
    vmscope_rows *below = NULL;
    vmscope_status status = view_below(profile, buffer_string(query), &below);
    if (status) return status;
    found = take_key(below, hottest_row(below, way), way, query);
    vmscope_rows_free(below);
  }
  if (!found) query->size = 0;
  return query->failed ? error_no_memory() : VMSCOPE_OK;
}

/* Fails with the ways in which the row does open. */
static vmscope_status refuse(int64_t profile, const vmscope_rows *rows, size_t row,
                             const struct way *wanted, const struct query *given) {
  struct buffer others = {0}, query = {0};
  for (const struct way *way = WAYS; way < WAYS + WAY_COUNT; way++)
    if (way != wanted && !find_query(profile, rows, row, way, given, &query) && query.size)
      buffer_format(&others, "%s%s", others.size ? ", " : "", way->name);
  const char *name = cell_string(rows, row, "name");
  error_describe(name ? "'%.200s'" : "%s", name ? name : "this row");
  if (others.size && wanted != WAYS)
    error_describe("%s has no %s; it has %s", vmscope_error(), wanted->name,
                   buffer_string(&others));
  else
    error_describe("%s does not open any further", vmscope_error());
  buffer_free(&others);
  buffer_free(&query);
  return VMSCOPE_NOT_FOUND;
}

static bool is_filter(const char *name) {
  struct query one = {.count = 1, .parameters = {{name, ""}}};
  return query_allow(&one, SELECTION_FILTERS) == VMSCOPE_OK;
}

vmscope_status analysis_row_query(int64_t profile, const vmscope_rows *rows, int64_t row,
                                  const char *how, vmscope_rows **result) {
  const struct way *way = find_way(how);
  if (!way)
    return error_set(VMSCOPE_INVALID,
                     "a row opens by open, callers, callees, source, instructions, mixed or "
                     "histogram, not by '%.80s'",
                     how);
  if (row < 0 || (size_t)row >= vmscope_rows_count(rows))
    return error_set(VMSCOPE_INVALID, "there is no row %" PRId64 " among %zu, counted from 0", row,
                     vmscope_rows_count(rows));

  struct query given;
  struct buffer query = {0};
  vmscope_status status = query_parse(&given, parameters_of(how));
  if (!status) status = find_query(profile, rows, (size_t)row, way, &given, &query);
  if (!status && !query.size) status = refuse(profile, rows, (size_t)row, way, &given);
  for (size_t i = 0; !status && i < given.count; i++)
    if (!is_filter(given.parameters[i].name))
      query_append(&query, given.parameters[i].name, given.parameters[i].value);
  if (!status && query.failed) status = error_no_memory();
  if (!status) {
    static const struct column columns[] = {{"query", "text"}};
    vmscope_rows *answer = ROWS_CREATE(columns);
    rows_add_text(answer, (struct text){query.data, query.size});
    status = rows_finish(answer, result);
  }
  buffer_free(&query);
  query_free(&given);
  return status;
}
