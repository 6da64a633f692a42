/* The primitives `views` and `view`. */
#include "analysis/views/views.h"

#include "analysis/views/info.h"
#include "analysis/views/selection.h"
#include "protocol/primitives/analysis.h"

#define COMMON_PARAMETERS SELECTION_FILTERS " limit"

static const struct view_entry {
  const char *name;
  view_function *show;
  const char *parameters, *help;
  const char *allowed; /* the parameters, a space, and those of every view */
} VIEWS[] = {
#define VIEW(name, show, parameters, help)                                                         \
  {name, show, parameters, help, parameters " " COMMON_PARAMETERS},
#include "analysis/views/table.def"
#undef VIEW
};
enum { VIEW_COUNT = sizeof VIEWS / sizeof *VIEWS };

vmscope_status analysis_views(vmscope_rows **rows) {
  static const struct column columns[] = {
      {"name", "text"}, {"parameters", "text"}, {"help", "text"}};
  vmscope_rows *table = ROWS_CREATE(columns);
  rows_set_title(table, "Views");
  for (size_t i = 0; i < VIEW_COUNT; i++) {
    rows_add_string(table, VIEWS[i].name);
    rows_add_string(table, VIEWS[i].parameters);
    rows_add_string(table, VIEWS[i].help);
  }
  rows_add_note(table, "Every view also takes: " COMMON_PARAMETERS);
  return rows_finish(table, rows);
}

vmscope_status view_run(int64_t profile, const struct query *query, view_work *work, void *context,
                        vmscope_rows **rows) {
  struct profile *acquired;
  vmscope_status status = profile_acquire(profile, &acquired);
  if (status) return status;
  struct view view = {.query = *query};
  if (model_enter(acquired, &view.model) == VMSCOPE_OK) {
    if (view_ok(&view) && selection_make(&view)) work(&view, context);
    view_ok(&view);
  }
  status = model_leave(view.model);
  profile_release(acquired);
  pool_free(&view.pool);
  buffer_free(&view.selection.description);
  buffer_free(&view.filters);
  buffer_free(&view.scratch);
  if (status == VMSCOPE_OK) return rows_finish(view.rows, rows);
  vmscope_rows_free(view.rows);
  return status;
}

static const struct view_entry *find_view(struct text name) {
  struct buffer names = {0};
  for (size_t i = 0; i < VIEW_COUNT; i++)
    if (text_equals(text_of(VIEWS[i].name), name)) return &VIEWS[i];
  for (size_t i = 0; i < VIEW_COUNT; i++)
    buffer_format(&names, "%s%s", i ? ", " : "", VIEWS[i].name);
  error_describe("no view '%.*s'; the views are: %s", name.size < 80 ? (int)name.size : 80,
                 name.data, buffer_string(&names));
  buffer_free(&names);
  return NULL;
}

static void show_entry(struct view *view, void *context) {
  const struct view_entry *entry = context;
  view->name = entry->name;
  entry->show(view);
  view_add_common_notes(view);
}

vmscope_status analysis_view(int64_t profile, const char *query, vmscope_rows **rows) {
  if (!query) query = "";
  size_t name_size = strcspn(query, "?");
  const struct view_entry *entry = find_view((struct text){query, name_size});
  if (!entry) return VMSCOPE_NOT_FOUND;
  struct query parameters;
  vmscope_status status = query_parse(&parameters, query[name_size] ? query + name_size + 1 : NULL);
  if (!status) status = query_allow(&parameters, entry->allowed + (*entry->allowed == ' '));
  if (!status) status = view_run(profile, &parameters, show_entry, (void *)entry, rows);
  query_free(&parameters);
  return status;
}
