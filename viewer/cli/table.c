#include "viewer/cli/table.h"

#include "protocol/base/error.h"
#include "viewer/cli/cells.h"
#include "viewer/cli/text.h"

#include <inttypes.h>

enum {
  MOST_COLUMNS = 64,
  GAP = 2,
  BAR_WIDTH = 8,
  NARROWEST_TEXT = 10, /* a column is not squeezed below this */
  WIDEST_PADDING = 72, /* in a file, one long cell does not push every other line apart */
  INDENT = 2,
  DEEPEST_INDENT = 16 /* deeper levels of a tree are numbered instead */
};

#define PLAIN ""
#define BOLD "\033[1m"
#define FAINT "\033[2m"
#define HOT "\033[1;31m"
#define WARM "\033[33m"
#define SOURCE "\033[36m"
#define RESET "\033[0m"

#define HEAT_COLUMN "self_percent"
#define HOT_PERCENT 10.0
#define WARM_PERCENT 2.0

/* A column that is shown. */
struct field {
  size_t column;
  const char *name, *style;
  size_t width;
  bool is_text; /* set to the left, and may be cut */
  bool is_bar;
};

struct table {
  const struct terminal *terminal;
  const vmscope_rows *rows;
  size_t row_count;
  bool is_listing;
  double full_bar; /* the percentage that fills a bar */
  struct field fields[MOST_COLUMNS];
  size_t field_count;
  bool lacks_columns; /* for which the terminal has no room */
  struct buffer cell, line;
  size_t owed; /* spaces that the line gets only if something follows them */
};

static bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

/* ---- Lines ---- */

static void put(struct table *table, const char *colour, struct text text) {
  if (!text.size) return;
  bool coloured = table->terminal->colour && *colour;
  buffer_format(&table->line, "%*s%s", (int)table->owed, "", coloured ? colour : "");
  buffer_add(&table->line, text.data, text.size);
  if (coloured) buffer_add_string(&table->line, RESET);
  table->owed = 0;
}

static void end_line(struct table *table) {
  (void)fprintf(table->terminal->stream, "%s\n", buffer_string(&table->line));
  table->line.size = table->owed = 0;
}

/* Puts the cell, cut to `width` on a terminal, and returns the columns that it took. */
static size_t put_cut(struct table *table, const char *colour, size_t width, bool keep_end) {
  struct text text = text_in(&table->cell);
  if (!table->terminal->width || text_width(text) <= width) {
    put(table, colour, text);
    return text_width(text);
  }
  struct text dots = text_of(table->terminal->unicode ? "\u2026" : "..");
  size_t room = width > text_width(dots) ? width - text_width(dots) : 0;
  text = keep_end ? text_tail(text, room) : text_head(text, room);
  put(table, colour, keep_end ? dots : text);
  put(table, colour, keep_end ? text : dots);
  return text_width(text) + text_width(dots);
}

/* Puts the cell from the column `indent` on, over as many lines as the terminal needs. */
static void put_wrapped(struct table *table, const char *colour, size_t indent) {
  struct text text = text_in(&table->cell);
  size_t width = table->terminal->width;
  while (width > indent + NARROWEST_TEXT && text_width(text) > width - indent) {
    struct text head = text_head(text, width - indent);
    const char *space = memrchr(head.data, ' ', head.size + 1);
    if (space) head.size = (size_t)(space - head.data);
    put(table, colour, head);
    end_line(table);
    table->owed = indent;
    size_t used = head.size + (space != NULL);
    text = (struct text){text.data + used, text.size - used};
  }
  put(table, colour, text);
  end_line(table);
}

static void set_cell(struct table *table, const char *text) {
  table->cell.size = 0;
  text_add_visible(&table->cell, text_of(text));
}

static void print_title(struct table *table) {
  set_cell(table, vmscope_rows_title(table->rows));
  if (table->cell.size) put_wrapped(table, BOLD, 0);
}

static vmscope_status finish(struct table *table) {
  bool failed = table->cell.failed || table->line.failed;
  buffer_free(&table->cell);
  buffer_free(&table->line);
  return failed ? error_no_memory() : VMSCOPE_OK;
}

/* ---- Cells ---- */

static void add_integer(struct buffer *out, const char *style, int64_t value) {
  if (same(style, "count"))
    text_add_count(out, value);
  else if (same(style, "address"))
    buffer_format(out, "0x%" PRIx64, (uint64_t)value);
  else if (same(style, "offset"))
    buffer_format(out, "%" PRIx64, (uint64_t)value);
  else
    buffer_format(out, "%" PRId64, value);
}

static void add_double(struct buffer *out, const char *style, double value) {
  if (same(style, "percent") && value > 0 && value < 0.05)
    buffer_add_string(out, "<0.1%");
  else if (same(style, "percent"))
    buffer_format(out, "%.1f%%", value);
  else if (same(style, "seconds"))
    buffer_format(out, "%.3f s", value);
  else
    buffer_format(out, "%.1f", value);
}

static void add_value(struct buffer *out, const char *style, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: add_integer(out, style, value.as.integer); break;
  case VMSCOPE_DOUBLE: add_double(out, style, value.as.real); break;
  case VMSCOPE_STRING: text_add_visible(out, (struct text){value.as.data, value.size}); break;
  case VMSCOPE_BYTES: text_add_hex(out, (struct text){value.as.data, value.size}); break;
  default: break;
  }
}

static void add_bar(struct table *table, double percent) {
  static const char *const eighths[] = {"",       "\u258f", "\u258e", "\u258d", "\u258c",
                                        "\u258b", "\u258a", "\u2589", "\u2588"};
  if (!(percent > 0)) return;
  double part = percent < table->full_bar ? percent / table->full_bar : 1;
  for (int left = (int)(part * BAR_WIDTH * 8 + 0.5); left > 0; left -= 8) {
    if (table->terminal->unicode)
      buffer_add_string(&table->cell, eighths[left < 8 ? left : 8]);
    else
      buffer_add_string(&table->cell, left > 4 ? "#" : ".");
  }
}

static bool is_zero(vmscope_value value) {
  return (value.type == VMSCOPE_INTEGER && value.as.integer == 0) ||
         (value.type == VMSCOPE_DOUBLE && value.as.real == 0);
}

static bool is_heading(const struct table *table, size_t row) {
  return table->is_listing && cell_is(table->rows, row, "kind", "region");
}

static void format_cell(struct table *table, size_t row, const struct field *field) {
  vmscope_value value = vmscope_rows_value(table->rows, row, field->column);
  table->cell.size = 0;
  if (field->is_bar) {
    if (!is_heading(table, row)) add_bar(table, cell_number(table->rows, row, HEAT_COLUMN));
    return;
  }
  /* Most lines of a listing have no samples, and the eye should find those that do. */
  if (table->is_listing && is_zero(value) && !is_heading(table, row) &&
      (same(field->style, "count") || same(field->style, "percent")))
    return;
  /* Without self time, the category is only that of what the row calls. */
  if (same(field->name, "category") && is_zero(cell_value(table->rows, row, "self"))) return;
  double depth = same(field->name, "name") ? cell_number(table->rows, row, "depth") : 0;
  if (depth > DEEPEST_INDENT)
    buffer_format(&table->cell, "%*s[%.0f] ", INDENT * DEEPEST_INDENT, "", depth);
  else if (depth > 0)
    buffer_format(&table->cell, "%*s", INDENT * (int)depth, "");
  add_value(&table->cell, field->style, value);
}

/* "self_percent" is headed "self", since its cells have the sign, and "self" then "samples". */
static void format_heading(struct table *table, const char *name, const char *style) {
  const char *suffix = strrchr(name, '_');
  bool has_unit = suffix && same(suffix + 1, style);
  set_cell(table, same(name, "self") ? "samples" : name);
  if (has_unit && !table->cell.failed) table->cell.size -= strlen(suffix);
  for (size_t i = 0; i < table->cell.size; i++)
    if (table->cell.data[i] == '_') table->cell.data[i] = ' ';
}

/* ---- Layout ---- */

static bool holds_text(const struct table *table, size_t column) {
  for (size_t row = 0; row < table->row_count; row++) {
    vmscope_type type = vmscope_rows_value(table->rows, row, column).type;
    if (type) return type == VMSCOPE_STRING || type == VMSCOPE_BYTES;
  }
  return false;
}

/* A column with nothing in it is left out. */
static void add_field(struct table *table, struct field field) {
  for (size_t row = 0; row < table->row_count; row++) {
    format_cell(table, row, &field);
    size_t width = text_width(text_in(&table->cell));
    if (width > field.width) field.width = width;
  }
  if (!field.width || table->field_count == MOST_COLUMNS) return;
  format_heading(table, field.name, field.style);
  if (!field.is_bar && table->cell.size > field.width) field.width = table->cell.size;
  if (!table->terminal->width && field.width > WIDEST_PADDING) field.width = WIDEST_PADDING;
  table->fields[table->field_count++] = field;
}

static void choose_fields(struct table *table) {
  /* A listing spreads its samples thin, so there the hottest line fills the bar. */
  table->full_bar = table->is_listing ? WARM_PERCENT : 100;
  for (size_t row = 0; row < table->row_count; row++) {
    double heat = cell_number(table->rows, row, HEAT_COLUMN);
    if (heat > table->full_bar && !is_heading(table, row)) table->full_bar = heat;
  }
  const char *name;
  for (size_t column = 0; (name = vmscope_rows_column_name(table->rows, column)); column++) {
    const char *style = vmscope_rows_column_style(table->rows, column);
    if (same(style, "hidden")) continue;
    add_field(table, (struct field){column, name, style, 0, holds_text(table, column), false});
    if (same(name, HEAT_COLUMN))
      add_field(table, (struct field){column, name, style, 0, true, true});
  }
}

/* With no text wider than `most`. */
static size_t line_width(const struct table *table, size_t most) {
  size_t width = 0;
  for (size_t i = 0; i < table->field_count; i++) {
    const struct field *field = &table->fields[i];
    width += (field->is_text && field->width > most ? most : field->width) + (i ? GAP : 0);
  }
  return width;
}

static bool names_row(const struct field *field) {
  return same(field->name, "name") || same(field->name, "text");
}

/* The widest text gives way. Where that cannot be enough, columns go first, from the right. Numbers
 * are never cut. */
static void fit(struct table *table) {
  size_t width = table->terminal->width;
  if (!width) return;
  for (size_t i = table->field_count; i-- > 1 && line_width(table, NARROWEST_TEXT) > width;) {
    struct field *field = &table->fields[i];
    if (names_row(field)) continue;
    memmove(field, field + 1, (--table->field_count - i) * sizeof *field);
    table->lacks_columns = true;
  }
  for (size_t needed = line_width(table, SIZE_MAX); needed > width; needed--) {
    struct field *widest = NULL;
    for (struct field *field = table->fields; field < table->fields + table->field_count; field++)
      if (field->is_text && field->width > NARROWEST_TEXT &&
          (!widest || field->width > widest->width))
        widest = field;
    if (!widest) return;
    widest->width--;
  }
}

/* ---- Printing ---- */

static void put_field(struct table *table, const struct field *field, const char *colour) {
  size_t width = text_width(text_in(&table->cell));
  if (field->is_text) {
    width = put_cut(table, colour, field->width, same(field->name, "where"));
    table->owed += width < field->width ? field->width - width : 0;
  } else {
    table->owed += width < field->width ? field->width - width : 0;
    put(table, colour, text_in(&table->cell));
  }
  table->owed += GAP;
}

static const char *colour_of(const struct table *table, size_t row, const struct field *field) {
  double heat = cell_number(table->rows, row, HEAT_COLUMN);
  if (is_heading(table, row)) return BOLD;
  if (same(field->style, "bytes") || same(field->style, "offset")) return FAINT;
  if (table->is_listing || same(field->name, HEAT_COLUMN)) {
    if (heat >= HOT_PERCENT) return HOT;
    if (heat >= WARM_PERCENT) return WARM;
  }
  if (!table->is_listing || cell_is(table->rows, row, "kind", "instruction")) return PLAIN;
  return cell_is(table->rows, row, "kind", "source") ? SOURCE : FAINT;
}

static void print_headings(struct table *table) {
  for (const struct field *field = table->fields; field < table->fields + table->field_count;
       field++) {
    format_heading(table, field->is_bar ? "" : field->name, field->style);
    put_field(table, field, FAINT);
  }
  end_line(table);
}

static void print_row(struct table *table, size_t row) {
  if (row > 0 && is_heading(table, row)) end_line(table);
  for (const struct field *field = table->fields; field < table->fields + table->field_count;
       field++) {
    format_cell(table, row, field);
    put_field(table, field, colour_of(table, row, field));
  }
  end_line(table);
}

static void print_remark(struct table *table, const char *remark) {
  set_cell(table, remark);
  put_wrapped(table, FAINT, 0);
}

vmscope_status table_print(const struct terminal *terminal, const vmscope_rows *rows,
                           size_t limit) {
  struct table table = {.terminal = terminal, .rows = rows};
  size_t count = vmscope_rows_count(rows);
  table.is_listing = cell_string(rows, 0, "kind") != NULL;
  table.row_count = count < limit || table.is_listing ? count : limit;
  choose_fields(&table);
  fit(&table);

  print_title(&table);
  if (count) print_headings(&table);
  for (size_t row = 0; row < table.row_count && !ferror(terminal->stream); row++)
    print_row(&table, row);
  if (!count) print_remark(&table, "(nothing)");
  if (table.row_count < count) print_remark(&table, "(and more: --all shows every row)");
  if (table.lacks_columns) print_remark(&table, "(a wider terminal shows more columns)");
  return finish(&table);
}

static bool is_in_record(const vmscope_rows *rows, size_t column) {
  return !same(vmscope_rows_column_style(rows, column), "hidden") &&
         vmscope_rows_value(rows, 0, column).type != VMSCOPE_NOTHING;
}

vmscope_status table_print_record(const struct terminal *terminal, const vmscope_rows *rows) {
  struct table table = {.terminal = terminal, .rows = rows};
  const char *name;
  size_t indent = 0;
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
    format_heading(&table, name, vmscope_rows_column_style(rows, column));
    if (is_in_record(rows, column) && table.cell.size + GAP > indent)
      indent = table.cell.size + GAP;
  }
  print_title(&table);
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
    if (!is_in_record(rows, column)) continue;
    const char *style = vmscope_rows_column_style(rows, column);
    format_heading(&table, name, style);
    put(&table, FAINT, text_in(&table.cell));
    table.owed = indent - table.cell.size;
    table.cell.size = 0;
    add_value(&table.cell, style, vmscope_rows_value(rows, 0, column));
    put_wrapped(&table, PLAIN, indent);
  }
  return finish(&table);
}

vmscope_status table_print_note(const struct terminal *terminal, const char *note) {
  static const char lead[] = "Note: ";
  struct table table = {.terminal = terminal};
  put(&table, WARM, text_of(lead));
  set_cell(&table, note);
  put_wrapped(&table, PLAIN, strlen(lead));
  return finish(&table);
}
