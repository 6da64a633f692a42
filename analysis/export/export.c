/* The table of formats, and one export from its query to its files. */
#include "analysis/export/exporting.h"
#include "analysis/views/info.h"
#include "analysis/views/inlined.h"
#include "analysis/views/views.h"
#include "protocol/base/clock.h"
#include "protocol/primitives/analysis.h"

#include <stdio.h>

#define PROGRESS_PERIOD (100 * MILLISECOND)

enum { PROGRESS_WIDTH = 44 };

struct export_target {
  const char *path;   /* with a descriptor, only for messages */
  int64_t descriptor; /* a stream to write to instead of the path, or -1 */
  int64_t progress;   /* the descriptor of a terminal for the line of progress, or -1 */
  const char *step;   /* what that line shows now; NULL before it is first drawn */
  int percent;
  uint64_t redraw_due;
};

static const double NOTABLE_UNCERTAIN_PERCENT = 5;

static const struct format_entry {
  struct export_format format;
  format_writer *write;
  const char *other_extension;
} FORMATS[] = {
    {{"folded", ".folded", .is_text = true}, write_folded, ".collapsed"},
    {{"pprof", ".pb.gz", .is_text = false}, write_pprof, ".pprof"},
    {{"callgrind", ".callgrind", .companion = ".elf", .is_private = true}, write_callgrind, NULL},
    {{"html", ".html", .is_private = true}, write_html, ".htm"},
};
enum { FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS };

static const struct format_entry *find_format(struct text name) {
  struct buffer names = {0};
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    if (text_equals(text_of(FORMATS[i].format.name), name)) return &FORMATS[i];
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    buffer_format(&names, "%s%s", i ? ", " : "", FORMATS[i].format.name);
  error_describe("no format '%.*s'; the formats are: %s", name.size < 80 ? (int)name.size : 80,
                 name.data, buffer_string(&names));
  buffer_free(&names);
  return NULL;
}

const struct export_format *export_format_named(const char *name) {
  const struct format_entry *entry = find_format(text_of(name));
  return entry ? &entry->format : NULL;
}

static bool ends_in(const char *text, const char *end) {
  return end && strlen(text) >= strlen(end) &&
         strcasecmp(text + strlen(text) - strlen(end), end) == 0;
}

const struct export_format *export_format_of_path(const char *path) {
  static const char VALGRIND_NAME[] = "callgrind.out";
  for (size_t i = 0; i < FORMAT_COUNT; i++)
    if (ends_in(path, FORMATS[i].format.extension) || ends_in(path, FORMATS[i].other_extension))
      return &FORMATS[i].format;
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

void export_progress(const struct export_job *export, const char *step, size_t done, size_t whole) {
  struct export_target *target = export->target;
  if (target->progress < 0) return;
  int percent = whole ? (int)(100 * done / whole) : 0;
  if (step == target->step && (percent == target->percent || clock_now() < target->redraw_due))
    return;
  target->step = step;
  target->percent = percent;
  target->redraw_due = clock_now() + PROGRESS_PERIOD;
  char line[PROGRESS_WIDTH + 1];
  (void)snprintf(line, sizeof line, percent ? "vmscope: %s... %d%%" : "vmscope: %s...", step,
                 percent);
  (void)dprintf((int)target->progress, "\r%-*s", PROGRESS_WIDTH, line);
}

struct view export_scratch(const struct export_job *export) {
  struct view scratch = {.model = export->model,
                         .name = "instructions",
                         .selection = export->view->selection,
                         .rows_left = INT64_MAX,
                         .allowed_lines = export->view->allowed_lines};
  scratch.selection.description = (struct buffer){0};
  return scratch;
}

bool export_scratch_rows(struct view *scratch) {
  vmscope_rows *rows = scratch->rows;
  scratch->rows = NULL;
  if (view_ok(scratch))
    scratch->model->status = rows_finish(rows, &scratch->rows);
  else
    vmscope_rows_free(rows);
  return scratch->rows;
}

bool export_scratch_end(struct view *scratch) {
  bool ok = view_ok(scratch);
  vmscope_rows_free(scratch->rows);
  pool_free(&scratch->pool);
  buffer_free(&scratch->scratch);
  return ok;
}

const char *const *export_notes(struct export_job *export) {
  static const char *const none[] = {NULL};
  struct pool *pool = &export->view->pool;
  struct view scratch = export_scratch(export);
  scratch.rows = rows_create(&(struct column){"note", "text"}, 1);
  view_add_common_notes(&scratch);
  const vmscope_rows *sources[] = {export->view->rows, scratch.rows};
  struct buffer notes = {0};
  for (size_t source = 0; source < 2; source++) {
    const char *note;
    for (size_t i = 0; sources[source] && (note = vmscope_rows_note(sources[source], i)); i++) {
      note = pool_string(pool, text_of(note));
      buffer_add(&notes, &note, sizeof note);
    }
  }
  buffer_add(&notes, none, sizeof none);
  export_scratch_end(&scratch);
  const char *const *result = pool_adopt(pool, &notes);
  return result ? result : none;
}

static void note_inlining(struct view *view) {
  uint32_t most;
  const uint64_t *uncertain = inlined_uncertain_weights(view, &most);
  double share = most ? view_percent(view, uncertain[most]) : 0;
  if (share >= NOTABLE_UNCERTAIN_PERCENT)
    rows_add_note(view->rows, INLINED_NOTE, share, view->model->functions[most].name);
}

/* The second file appears first, so that the first never names one that is not there. */
static void write_files(struct export_job *export, const struct format_entry *entry) {
  const struct export_format *format = &entry->format;
  struct view *view = export->view;
  struct encoder encoders[] = {
      {export->model, export->target->path, .descriptor = (int)export->target->descriptor},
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
  if (view_ok(view)) entry->write(export);
  for (size_t i = 0; i < count && view_ok(view); i++) encoder_finish(&encoders[i]);
  for (size_t i = count; i-- > 0 && view_ok(view);) encoder_publish(&encoders[i]);
  for (size_t i = 0; i < count; i++) {
    rows_add_string(view->rows, encoders[i].path);
    rows_add_integer(view->rows, (int64_t)encoders[i].written);
    encoder_close(&encoders[i]);
  }
  export->encoder = export->companion = NULL;
}

struct export_request {
  const struct format_entry *entry;
  struct export_target *target;
  int64_t machinery;
};

static void run(struct view *view, void *context) {
  static const struct column columns[] = {{"path", "text"}, {"bytes", "count"}};
  const struct export_request *request = context;
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "Exported as %s", request->entry->format.name));
  write_files(
      &(struct export_job){view, view->model, request->target, .machinery = request->machinery},
      request->entry);
  view_add_common_notes(view);
}

vmscope_status analysis_export(int64_t profile, const char *format, const char *path,
                               vmscope_rows **rows) {
  size_t name_size = strcspn(format, "?");
  struct export_target target = {path, .descriptor = -1, .progress = -1};
  struct export_request request = {find_format((struct text){format, name_size}),
                                   .target = &target};
  if (!request.entry) return VMSCOPE_INVALID;
  struct query parameters;
  vmscope_status status =
      query_parse(&parameters, format[name_size] ? format + name_size + 1 : NULL);
  if (!status)
    status = query_allow(&parameters, "machinery descriptor progress " SELECTION_FILTERS);
  if (!status) status = query_integer(&parameters, "machinery", 0, 1, &request.machinery);
  if (!status) status = query_integer(&parameters, "descriptor", 0, INT32_MAX, &target.descriptor);
  if (!status) status = query_integer(&parameters, "progress", 0, INT32_MAX, &target.progress);
  if (!status && request.entry->format.companion && target.descriptor >= 0)
    status = error_set(VMSCOPE_INVALID, "%s is two files, so it needs the name of a file, not %s",
                       request.entry->format.name, path);
  if (!status) status = view_run(profile, &parameters, run, &request, rows);
  if (target.step) (void)dprintf((int)target.progress, "\r%*s\r", PROGRESS_WIDTH, "");
  query_free(&parameters);
  return status;
}
