/* The table of formats, and one export from its query to its files. */
#include "analysis/export/export.h"

#include "analysis/export/exporting.h"
#include "analysis/views/ranking.h"
#include "analysis/views/views.h"
#include "protocol/primitives/analysis.h"

#include <stdio.h>

static const double NOTABLE_UNCERTAIN_PERCENT = 5;

static const struct export_format FORMATS[] = {
    {"folded", write_folded, ".folded", ".collapsed", .is_text = true},
    {"pprof", write_pprof, ".pb.gz", ".pprof", .is_text = false},
    {"callgrind", write_callgrind, ".callgrind", .companion = ".elf", .is_private = true},
    {"html", write_html, ".html", ".htm", .is_private = true},
};
enum { FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS };

static const struct export_format *find_format(struct text name) {
  struct buffer names = {0};
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    if (text_equals(text_of(FORMATS[i].name), name)) return &FORMATS[i];
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    buffer_format(&names, "%s%s", i ? ", " : "", FORMATS[i].name);
  error_describe("no format '%.*s'; the formats are: %s", name.size < 80 ? (int)name.size : 80,
                 name.data, buffer_string(&names));
  buffer_free(&names);
  return NULL;
}

const struct export_format *export_format_named(const char *name) {
  return find_format(text_of(name));
}

static bool ends_in(const char *text, const char *end) {
  return end && strlen(text) >= strlen(end) &&
         strcasecmp(text + strlen(text) - strlen(end), end) == 0;
}

const struct export_format *export_format_of_path(const char *path) {
  static const char VALGRIND_NAME[] = "callgrind.out";
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    if (ends_in(path, FORMATS[i].extension) || ends_in(path, FORMATS[i].other_extension))
      return &FORMATS[i];
  if (strncmp(basename(path), VALGRIND_NAME, strlen(VALGRIND_NAME)) != 0) return NULL;
  return export_format_named("callgrind");
}

vmscope_status analysis_export_format(const char *name, const char *path, vmscope_rows **result) {
  static const struct column columns[] = {
      {"name", "text"}, {"extension", "text"}, {"is_text", "hidden"}};
  const struct export_format *format =
      *name ? export_format_named(name) : export_format_of_path(path);
  if (!format)
    return *name ? VMSCOPE_INVALID
                 : error_set(VMSCOPE_NOT_FOUND, "the name '%s' suggests no format", path);
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_add_string(rows, format->name);
  rows_add_string(rows, format->extension);
  rows_add_integer(rows, format->is_text);
  return rows_finish(rows, result);
}

static void note_inlining(struct view *view) {
  uint32_t most;
  const uint64_t *uncertain = inlined_uncertain_weights(view, &most);
  double share = most ? view_percent(view, uncertain[most]) : 0;
  if (share >= NOTABLE_UNCERTAIN_PERCENT)
    rows_add_note(view->rows, INLINED_NOTE, share, view->model->functions[most].name);
}

/* The second file appears first, so that the first never names one that is not there. */
static void write_files(struct view *view, void *context) {
  static const struct column columns[] = {{"path", "text"}, {"bytes", "count"}};
  struct export_job *export = context;
  const struct export_format *format = export->format;
  export->view = view;
  export->model = view->model;
  VIEW_BEGIN(view, columns, pool_format(&view->pool, "Exported as %s", format->name));
  struct encoder encoders[] = {{export->model, export->path, .descriptor = (int)export->descriptor},
                               {export->model, .descriptor = -1}};
  size_t count = format->companion ? 2 : 1;
  export->encoder = &encoders[0];
  export->programs = POOL_ARRAY(&view->pool, const char *, export->model->process_ids.count);
  if (format->companion) {
    encoders[1].path = pool_format(&view->pool, "%s%s", encoders[0].path, format->companion);
    export->companion = &encoders[1];
  }
  for (size_t i = 0; i < count && view_ok(view); i++)
    encoder_open(&encoders[i], format->is_private);
  export_progress(export, "reading stacks", 0, 1);
  if (view_ok(view) && model_load_stacks(export->model)) note_inlining(view);
  if (view_ok(view)) format->write(export);
  for (size_t i = 0; i < count && view_ok(view); i++) encoder_finish(&encoders[i]);
  for (size_t i = count; i-- > 0 && view_ok(view);) encoder_publish(&encoders[i]);
  for (size_t i = 0; i < count; i++) {
    rows_add_string(view->rows, encoders[i].path);
    rows_add_integer(view->rows, (int64_t)encoders[i].written);
    encoder_close(&encoders[i]);
  }
  export->encoder = export->companion = NULL;
  if (!export->has_common_notes) view_add_common_notes(view);
}

vmscope_status analysis_export(int64_t profile, const char *format, const char *path,
                               vmscope_rows **rows) {
  size_t name_size = strcspn(format, "?");
  struct export_job export = {find_format((struct text){format, name_size}), path, .descriptor = -1,
                              .progress = -1};
  if (!export.format) return VMSCOPE_INVALID;
  struct query parameters;
  vmscope_status status =
      query_parse(&parameters, format[name_size] ? format + name_size + 1 : NULL);
  if (!status)
    status = query_allow(&parameters, "machinery descriptor progress " SELECTION_FILTERS);
  if (!status) status = query_integer(&parameters, "machinery", 0, 1, &export.machinery);
  if (!status) status = query_integer(&parameters, "descriptor", 0, INT32_MAX, &export.descriptor);
  if (!status) status = query_integer(&parameters, "progress", 0, INT32_MAX, &export.progress);
  if (!status && export.format->companion && export.descriptor >= 0)
    status = error_set(VMSCOPE_INVALID, "%s is two files, so it needs the name of a file, not %s",
                       export.format->name, path);
  if (!status) status = view_run(profile, &parameters, write_files, &export, rows);
  if (export.step) (void)dprintf((int)export.progress, "\r%*s\r", PROGRESS_WIDTH, "");
  query_free(&parameters);
  return status;
}
