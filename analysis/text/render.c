/* The primitive `render`. */
#include "analysis/text/table.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"

struct rendering {
  struct table_format format;
  const char *layout;
  bool notes, more;
};

static vmscope_status read_options(const struct query *query, struct rendering *rendering) {
  int64_t width = 0, first = 0, limit = INT64_MAX;
  int64_t unicode = 0, colour = 0, ascii = 0, numbered = 0, title = 1, notes = 1, more = 1;
  vmscope_status status = query_allow(
      query, "width first limit unicode ascii colour numbered title notes more more_text layout");
  if (!status) status = query_integer(query, "width", 0, INT32_MAX, &width);
  if (!status) status = query_integer(query, "first", 0, INT64_MAX, &first);
  if (!status) status = query_integer(query, "limit", 0, INT64_MAX, &limit);
  if (!status) status = query_integer(query, "unicode", 0, 1, &unicode);
  if (!status) status = query_integer(query, "ascii", 0, 1, &ascii);
  if (!status) status = query_integer(query, "colour", 0, 1, &colour);
  if (!status) status = query_integer(query, "numbered", 0, 1, &numbered);
  if (!status) status = query_integer(query, "title", 0, 1, &title);
  if (!status) status = query_integer(query, "notes", 0, 1, &notes);
  if (!status) status = query_integer(query, "more", 0, 1, &more);
  const char *layout = query_get(query, "layout");
  *rendering =
      (struct rendering){{(size_t)width, (size_t)first, (size_t)limit,
                          query_get(query, "more_text"), colour, unicode, numbered, !title, ascii},
                         layout ? layout : "table",
                         notes,
                         more};
  return status;
}

static vmscope_status add_table(struct buffer *out, const vmscope_rows *rows,
                                const struct rendering *rendering) {
  struct table_format format = rendering->format;
  struct buffer more = {0};
  size_t count = vmscope_rows_count(rows), end = format.first + format.limit;
  if (rendering->more && !format.more && end < count) {
    buffer_add_string(&more, "(and ");
    text_add_count(&more, (int64_t)(count - end));
    buffer_format(&more, " more row%s)", count - end == 1 ? "" : "s");
    format.more = buffer_string(&more);
  }
  vmscope_status status = more.failed ? error_no_memory() : table_add(out, rows, &format);
  buffer_free(&more);
  return status;
}

static vmscope_status split(struct text text, vmscope_rows **result) {
  static const struct column columns[] = {{"line", "text"}};
  vmscope_rows *lines = ROWS_CREATE(columns);
  for (const char *end; (end = memchr(text.data, '\n', text.size));) {
    size_t size = (size_t)(end - text.data);
    rows_add_text(lines, (struct text){text.data, size});
    text = (struct text){end + 1, text.size - size - 1};
  }
  return rows_finish(lines, result);
}

static vmscope_status render(const vmscope_rows *rows, const struct rendering *rendering,
                             vmscope_rows **result) {
  const struct table_format *format = &rendering->format;
  if (strcmp(rendering->layout, "cells") == 0) return table_cells(rows, format, result);
  if (strcmp(rendering->layout, "screen") == 0) return table_screen(rows, format, result);
  if (strcmp(rendering->layout, "lines") == 0) return table_lines(rows, format, result);
  bool is_record = strcmp(rendering->layout, "record") == 0;
  if (!is_record && strcmp(rendering->layout, "table") != 0)
    return error_set(VMSCOPE_INVALID,
                     "layout must be table, record, cells, screen or lines, not '%s'",
                     rendering->layout);
  struct buffer out = {0};
  vmscope_status status =
      is_record ? table_add_record(&out, rows, format) : add_table(&out, rows, rendering);
  const char *note;
  for (size_t i = 0; !status && rendering->notes && (note = vmscope_rows_note(rows, i)); i++)
    status = table_add_note(&out, note, format);
  if (!status) status = split(text_in(&out), result);
  buffer_free(&out);
  return status;
}

vmscope_status analysis_render(const vmscope_rows *rows, const char *options,
                               vmscope_rows **result) {
  struct query query;
  struct rendering rendering;
  vmscope_status status = query_parse(&query, options);
  if (!status) status = read_options(&query, &rendering);
  if (!status) status = render(rows, &rendering, result);
  query_free(&query);
  return status;
}
