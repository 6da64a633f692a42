/* The primitive `overview`: a summary line, the top of three rankings, and their notes. */
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"

enum { DEFAULT_LIMIT = 10 };

struct overview {
  int64_t profile;
  const char *filters, *options;
  int64_t limit;       /* as given, or -1 */
  vmscope_rows *parts; /* the summary as its title, the key of each table, and every note once */
  vmscope_rows *lines; /* NULL if the caller wants the parts */
  struct buffer text;  /* a query or options being put together */
};

/* Appends the lines of `rows`. The options in `forced` override the caller's. */
static vmscope_status add_lines(struct overview *overview, const vmscope_rows *rows,
                                const char *forced, size_t limit) {
  if (!overview->lines) return VMSCOPE_OK;
  buffer_reset(&overview->text);
  buffer_format(&overview->text, "%s&%s&first=0&limit=%zu", overview->options, forced, limit);
  const char *options = buffer_string(&overview->text);
  vmscope_rows *lines = NULL;
  vmscope_status status =
      overview->text.failed ? error_no_memory() : analysis_render(rows, options, &lines);
  for (size_t i = 0; !status && i < vmscope_rows_count(lines); i++) {
    if (i == 0 && vmscope_rows_count(overview->lines)) rows_add_string(overview->lines, "");
    rows_add_string(overview->lines, cell_string(lines, i, "line"));
  }
  vmscope_rows_free(lines);
  return status;
}

/* Gives the first `limit` rows of a view under the filters, and keeps its notes. */
static vmscope_status read_view(struct overview *overview, const char *name, size_t limit,
                                vmscope_rows **rows) {
  buffer_reset(&overview->text);
  buffer_format(&overview->text, "%s?%s&limit=%zu", name, overview->filters, limit);
  const char *query = buffer_string(&overview->text), *note;
  vmscope_status status =
      overview->text.failed ? error_no_memory() : analysis_view(overview->profile, query, rows);
  for (size_t i = 0; !status && (note = vmscope_rows_note(*rows, i)); i++)
    if (!rows_has_note(overview->parts, note)) rows_add_note(overview->parts, "%s", note);
  return status;
}

static vmscope_status add_summary(struct overview *overview) {
  vmscope_rows *info = NULL;
  vmscope_status status = read_view(overview, "info", 1, &info);
  if (status) return status;
  struct buffer *text = &overview->text;
  int64_t samples = (int64_t)cell_number(info, 0, "samples");
  int64_t rate = (int64_t)cell_number(info, 0, "rate");
  int64_t lost = (int64_t)cell_number(info, 0, "lost");
  const char *mode = cell_string(info, 0, "mode");
  buffer_reset(text);
  text_add_count(text, samples);
  buffer_add_string(text, samples == 1 ? " sample" : " samples");
  if (rate && mode) {
    bool is_cpu = strncmp(mode, "cpu", 3) == 0;
    buffer_add_string(text, " at ");
    text_add_count(text, rate);
    buffer_format(text, " Hz of %s%s time", is_cpu ? "CPU" : "", is_cpu ? mode + 3 : mode);
  }
  if (lost) {
    buffer_add_string(text, ", ");
    text_add_count(text, lost);
    buffer_add_string(text, " lost");
  }
  rows_set_title(overview->parts, "%s", buffer_string(text));
  vmscope_rows_free(info);
  if (text->failed) return error_no_memory();
  return add_lines(overview, overview->parts, "layout=record&notes=0", 0);
}

/* A negative `limit` shows the hottest rows that have self time. */
static vmscope_status add_ranking(struct overview *overview, const char *name, int64_t limit) {
  vmscope_rows *rows = NULL;
  vmscope_status status = read_view(overview, name, INT64_MAX, &rows);
  if (status) return status;
  size_t shown = 0, most = limit < 0 ? DEFAULT_LIMIT : (size_t)limit;
  while (shown < most && shown < vmscope_rows_count(rows) &&
         (limit >= 0 || cell_number(rows, shown, "self") > 0))
    shown++;
  if (shown) {
    rows_add_format(overview->parts, "%s?%s&limit=%zu", name, overview->filters, shown);
    status = add_lines(overview, rows, "title=1&notes=0", shown);
  }
  vmscope_rows_free(rows);
  return status;
}

static vmscope_status add_parts(struct overview *overview) {
  vmscope_status status = add_summary(overview);
  if (overview->limit != 0) {
    if (!status) status = add_ranking(overview, "categories", INT64_MAX);
    if (!status) status = add_ranking(overview, "functions", overview->limit);
    if (!status) status = add_ranking(overview, "code", overview->limit);
  }
  /* The one column of the parts is hidden, so this renders only the notes. */
  return status ? status : add_lines(overview, overview->parts, "layout=record&title=0", 0);
}

vmscope_status analysis_overview(int64_t profile, const char *filters, const char *options,
                                 vmscope_rows **result) {
  static const struct column part_columns[] = {{"key", "hidden"}};
  static const struct column line_columns[] = {{"line", "text"}};
  struct overview overview = {profile, filters, options, .limit = -1};
  struct query given = {0}, format = {0};
  vmscope_status status = query_parse(&given, filters);
  if (!status) status = query_integer(&given, "limit", 0, INT64_MAX, &overview.limit);
  if (!status) status = query_parse(&format, options);
  const char *layout = query_get(&format, "layout");
  if (!status && layout && strcmp(layout, "parts") != 0)
    status = error_set(VMSCOPE_INVALID, "an overview's layout must be parts, not '%s'", layout);

  overview.parts = ROWS_CREATE(part_columns);
  overview.lines = layout ? NULL : ROWS_CREATE(line_columns);
  if (!status && (!overview.parts || (!layout && !overview.lines))) status = error_no_memory();
  if (!status) status = add_parts(&overview);
  vmscope_rows *parts = NULL, *lines = NULL;
  vmscope_status of_parts = overview.parts ? rows_finish(overview.parts, &parts) : status;
  vmscope_status of_lines = overview.lines ? rows_finish(overview.lines, &lines) : status;
  if (!status) status = of_parts ? of_parts : of_lines;
  if (!status) *result = layout ? parts : lines;
  if (status || !layout) vmscope_rows_free(parts);
  if (status) vmscope_rows_free(lines);
  buffer_free(&overview.text);
  query_free(&given);
  query_free(&format);
  return status;
}
