/* The primitives `views`, `view` and `stack_at`. */
#include "analysis/views/views.h"

#include "analysis/views/database.h"
#include "analysis/views/selection.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>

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

/* ---- The guest stack at an address in generated code ---- */

/* The generated code that last lay at an address, and the offset in it; 0 if none ever did. */
static uint32_t find_code(struct view *view, int64_t address, int64_t *offset) {
  struct table_reading reading = READING(
      view->model,
      "SELECT code.id, ?1 - version.address, version.time"
      " FROM code_version AS version JOIN code ON code.id = version.code"
      " WHERE code.library IS NULL AND ?1 - version.address BETWEEN 0 AND length(bytes) - 1"
      " UNION ALL SELECT id, ?1 - address, born FROM code" /* its bytes may not have been kept */
      " WHERE library IS NULL AND ?1 - address BETWEEN 0 AND size - 1"
      " AND id NOT IN (SELECT code FROM code_version)"
      " ORDER BY 3 DESC, 1 DESC LIMIT 1",
      address);
  if (!reading_next(&reading)) return 0;
  uint32_t code = field_index(reading.fields[0], &view->model->code_ids);
  *offset = sqlite3_value_int64(reading.fields[1]);
  reading_end(&reading);
  return code;
}

static void show_stack_at(struct view *view, void *context) {
  static const struct column columns[] = {
      {"name", "text"},        {"where", "text"},  {"file", "hidden"},   {"line", "hidden"},
      {"last_line", "hidden"}, {"code", "hidden"}, {"offset", "hidden"}, {"key", "hidden"}};
  struct model *model = view->model;
  int64_t address = *(const int64_t *)context, offset = 0;
  uint32_t code = model_load_names(model) ? find_code(view, address, &offset) : 0;
  if (!code) {
    view_fail(view, VMSCOPE_NOT_FOUND, "no generated code ever lay at 0x%" PRIx64, address);
    return;
  }
  const char *name = model->codes[code].name;
  VIEW_BEGIN(view, columns, pool_format(&view->pool, "Stack at %s +0x%" PRIx64, name, offset));
  struct table_reading span = READING(
      model,
      "SELECT positions FROM span WHERE code = ?1 AND offset <= ?2 ORDER BY offset DESC LIMIT 1",
      model->code_ids.of[code], offset);
  struct cursor positions =
      cursor_of(reading_next(&span) ? field_bytes(span.fields[0]) : text_of(""));
  if (!positions.left)
    rows_add_note(view->rows, "The profile does not say what this instruction was compiled from.");
  for (struct source_range place; span_next_position(model, &positions, &place);) {
    const struct model_function *function = &model->functions[place.function];
    rows_add_string(view->rows, function->name);
    rows_add_string(view->rows, function->file
                                    ? view_place(view, place.function, place.line, place.last_line)
                                    : NULL);
    rows_add_string(view->rows, function->file);
    view_add_known(view, place.line);
    view_add_known(view, place.last_line);
    rows_add_string(view->rows, name);
    rows_add_integer(view->rows, offset);
    view_add_key(view, "source?function=", view_function_id(view, place.function));
  }
  reading_end(&span);
}

vmscope_status analysis_stack_at(int64_t profile, int64_t address, vmscope_rows **rows) {
  return view_run(profile, &(struct query){0}, show_stack_at, &address, rows);
}
