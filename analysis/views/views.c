/* The table of views, and the primitives that lead to them. */
#include "analysis/views/selection.h"
#include "protocol/primitives/analysis.h"

static const struct view_entry {
  const char *name;
  view_function *show;
  const char *parameters; /* beside the filters */
  const char *help;
} VIEWS[] = {
    {"info", show_info, "", "What was recorded, how, and at what cost"},
    {"categories", show_categories, "", "Time in compiled code, the interpreter, the GC and so on"},
    {"libraries", show_libraries, "", "Time by library, with generated code as one"},
    {"code", show_code, "library", "Time by piece of machine code"},
    {"functions", show_functions, "order", "Time by function, in itself and with what it calls"},
    {"lines", show_lines, "function", "Time by source line"},
    {"threads", show_threads, "", "Time by thread"},
    {"processes", show_processes, "", "Time by process"},
    {"labels", show_labels, "", "Time by label"},
    {"callers", show_callers, "function", "The functions that call one"},
    {"callees", show_callees, "function", "The functions that one calls"},
    {"source", show_source, "function", "A function's source, with the time of each line"},
    {"code-at", show_code_at, "function line last_line", "The machine code that ran for a line"},
    {"match", show_match, "text", "The code that a name selects"},
    {"instructions", show_instructions, "code at fold", "The instructions of some code"},
    {"mixed", show_mixed, "code at fold", "Source, bytecode, IR and machine code together"},
    {"regions", show_regions, "code", "The prolog, body, loops and exits of some code"},
    {"allocations", show_allocations, "", "The lines that spend time allocating and collecting"},
    {"aborts", show_aborts, "", "Why hot code stayed interpreted"},
    {"tree", show_tree, "min", "The call tree, from the outermost function"},
    {"inverted-tree", show_inverted_tree, "min", "The call tree, from the innermost function"},
    {"family", show_family, "code", "Generated code, with the code that branches off it"},
    {"prologs", show_prologs, "", "Code by the time spent in its prolog"},
    {"histogram", show_histogram, "code start end buckets", "Time over a range of addresses"},
    {"timeline", show_timeline, "buckets", "Categories, compiles and flushes as time goes by"},
    {"samples", show_samples, "", "The samples, one by one"},
    {"stack", show_stack, "id", "Every frame of a sample's stack"},
    {"events", show_events, "", "Flushes, aborts and blacklistings, one by one"},
    {"mappings", show_mappings, "", "The libraries that were loaded, where and when"},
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
  rows_add_note(table, "Every view also takes: " SELECTION_FILTERS " limit");
  return rows_finish(table, rows);
}

static const struct view_entry *find_view(struct view *view, struct text name) {
  struct buffer names = {0};
  for (size_t i = 0; i < VIEW_COUNT; i++)
    if (strlen(VIEWS[i].name) == name.size && memcmp(VIEWS[i].name, name.data, name.size) == 0)
      return &VIEWS[i];
  for (size_t i = 0; i < VIEW_COUNT; i++)
    buffer_format(&names, "%s%s", i ? ", " : "", VIEWS[i].name);
  view_fail(view, VMSCOPE_NOT_FOUND, "no view '%.80s'; the views are: %s",
            pool_string(&view->pool, name), buffer_string(&names));
  buffer_free(&names);
  return NULL;
}

static bool select_samples(struct view *view, const char *parameters, const char *allowed) {
  if (!view_ok(view)) return false;
  vmscope_status *status = &view->model->status;
  *status = query_parse(&view->query, parameters);
  if (!*status) *status = query_allow(&view->query, allowed);
  return !*status && selection_make(view);
}

static void show_query(struct view *view, void *context) {
  const char *query = context;
  size_t name_size = strcspn(query, "?");
  const struct view_entry *entry = find_view(view, (struct text){query, name_size});
  if (!entry) return;
  view->name = entry->name;
  const char *allowed = pool_format(&view->pool, "%s%s" SELECTION_FILTERS " limit",
                                    entry->parameters, *entry->parameters ? " " : "");
  if (!select_samples(view, query[name_size] ? query + name_size + 1 : NULL, allowed)) return;
  entry->show(view);
  if (view_ok(view)) view_add_common_notes(view);
}

static vmscope_status show(int64_t handle, view_work *work, void *context, vmscope_rows **rows) {
  struct profile *profile;
  vmscope_status status = profile_acquire(handle, &profile);
  if (status) return status;
  struct view view = {0};
  if (model_enter(profile, &view.model) == VMSCOPE_OK) {
    work(&view, context);
    view_ok(&view);
  }
  status = model_leave(view.model);
  profile_release(profile);
  query_free(&view.query);
  pool_free(&view.pool);
  buffer_free(&view.selection.description);
  buffer_free(&view.carried);
  buffer_free(&view.scratch);
  if (status == VMSCOPE_OK) return rows_finish(view.rows, rows);
  vmscope_rows_free(view.rows);
  return status;
}

vmscope_status analysis_view(int64_t profile, const char *query, vmscope_rows **rows) {
  return show(profile, show_query, (void *)(query ? query : ""), rows);
}

static void show_address(struct view *view, void *address) {
  show_stack_at(view, *(const int64_t *)address);
}

vmscope_status analysis_stack_at(int64_t profile, int64_t address, vmscope_rows **rows) {
  return show(profile, show_address, &address, rows);
}

struct filtered {
  const char *filters;
  view_work *work;
  void *context;
};

static void show_filtered(struct view *view, void *context) {
  const struct filtered *filtered = context;
  if (!select_samples(view, filtered->filters, SELECTION_FILTERS)) return;
  filtered->work(view, filtered->context);
  if (view_ok(view)) view_add_common_notes(view);
}

vmscope_status view_with_filters(int64_t profile, const char *filters, view_work *work,
                                 void *context, vmscope_rows **rows) {
  return show(profile, show_filtered, &(struct filtered){filters, work, context}, rows);
}
