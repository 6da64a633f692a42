#include "analysis/text/table.h"

#include "analysis/text/value.h"
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"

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

#define NUMBER_COLUMN "#"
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
  const struct table_format *format;
  const vmscope_rows *rows;
  size_t first, end; /* the rows that are shown */
  bool is_listing;
  double full_bar; /* the percentage that fills a bar */
  struct field fields[MOST_COLUMNS];
  size_t field_count;
  bool lacks_columns; /* for which the terminal has no room */
  struct buffer cell, *out;
  size_t owed; /* spaces that the line gets only if something follows them */
};

static bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

/* ---- Lines ---- */

static void put(struct table *table, const char *colour, struct text text) {
  if (!text.size) return;
  bool coloured = table->format->colour && *colour;
  buffer_format(table->out, "%*s%s", (int)table->owed, "", coloured ? colour : "");
  buffer_add(table->out, text.data, text.size);
  if (coloured) buffer_add_string(table->out, RESET);
  table->owed = 0;
}

static void end_line(struct table *table) {
  buffer_add_string(table->out, "\n");
  table->owed = 0;
}

/* Puts the cell, cut to `width` on a terminal, and returns the columns that it took. */
static size_t put_cut(struct table *table, const char *colour, size_t width, bool keep_end) {
  struct text text = text_in(&table->cell);
  if (!table->format->width || text_width(text) <= width) {
    put(table, colour, text);
    return text_width(text);
  }
  struct text dots = text_of(table->format->unicode ? "\u2026" : "..");
  size_t room = width > text_width(dots) ? width - text_width(dots) : 0;
  text = keep_end ? text_tail(text, room) : text_head(text, room);
  put(table, colour, keep_end ? dots : text);
  put(table, colour, keep_end ? text : dots);
  return text_width(text) + text_width(dots);
}

/* Puts the cell from the column `indent` on, over as many lines as the terminal needs. */
static void put_wrapped(struct table *table, const char *colour, size_t indent) {
  struct text text = text_in(&table->cell);
  size_t width = table->format->width;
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
  if (table->cell.size && !table->format->untitled) put_wrapped(table, BOLD, 0);
}

static vmscope_status finish(struct table *table) {
  bool failed = table->cell.failed || table->out->failed;
  buffer_free(&table->cell);
  return failed ? error_no_memory() : VMSCOPE_OK;
}

/* ---- Cells ---- */

static void add_bar(struct table *table, double percent) {
  static const char *const eighths[] = {"",       "\u258f", "\u258e", "\u258d", "\u258c",
                                        "\u258b", "\u258a", "\u2589", "\u2588"};
  if (!(percent > 0)) return;
  double part = percent < table->full_bar ? percent / table->full_bar : 1;
  for (int left = (int)(part * BAR_WIDTH * 8 + 0.5); left > 0; left -= 8) {
    if (table->format->unicode)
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
  if (same(field->name, NUMBER_COLUMN))
    value = (vmscope_value){VMSCOPE_INTEGER, 0, {(int64_t)row + 1}};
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
  value_add(&table->cell, field->style, value);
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
  for (size_t row = table->first; row < table->end; row++) {
    vmscope_type type = vmscope_rows_value(table->rows, row, column).type;
    if (type) return type == VMSCOPE_STRING || type == VMSCOPE_BYTES;
  }
  return false;
}

/* A column with nothing in it is left out. */
static void add_field(struct table *table, struct field field) {
  for (size_t row = table->first; row < table->end; row++) {
    format_cell(table, row, &field);
    size_t width = text_width(text_in(&table->cell));
    if (width > field.width) field.width = width;
  }
  if (!field.width || table->field_count == MOST_COLUMNS) return;
  format_heading(table, field.name, field.style);
  if (!field.is_bar && table->cell.size > field.width) field.width = table->cell.size;
  if (!table->format->width && field.width > WIDEST_PADDING) field.width = WIDEST_PADDING;
  table->fields[table->field_count++] = field;
}

static void choose_fields(struct table *table) {
  /* A listing spreads its samples thin, so there the hottest line fills the bar. */
  table->full_bar = table->is_listing ? WARM_PERCENT : 100;
  for (size_t row = table->first; row < table->end; row++) {
    double heat = cell_number(table->rows, row, HEAT_COLUMN);
    if (heat > table->full_bar && !is_heading(table, row)) table->full_bar = heat;
  }
  if (table->format->numbered)
    add_field(table, (struct field){.name = NUMBER_COLUMN, .style = "number"});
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
  size_t width = table->format->width;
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
  if (row > table->first && is_heading(table, row)) end_line(table);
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

static struct table table_of(const vmscope_rows *rows, const struct table_format *format,
                             struct buffer *out) {
  size_t count = vmscope_rows_count(rows);
  size_t first = format->first < count ? format->first : count;
  return (struct table){.format = format,
                        .rows = rows,
                        .first = first,
                        .end = count - first < format->limit ? count : first + format->limit,
                        .is_listing = table_is_listing(rows),
                        .out = out};
}

bool table_is_listing(const vmscope_rows *rows) { return cell_string(rows, 0, "kind") != NULL; }

vmscope_status table_add(struct buffer *out, const vmscope_rows *rows,
                         const struct table_format *format) {
  struct table table = table_of(rows, format, out);
  choose_fields(&table);
  fit(&table);

  print_title(&table);
  if (table.first < table.end) print_headings(&table);
  for (size_t row = table.first; row < table.end; row++) print_row(&table, row);
  if (table.first == table.end) print_remark(&table, "(nothing)");
  if (table.end < vmscope_rows_count(rows) && format->more) print_remark(&table, format->more);
  if (table.lacks_columns) print_remark(&table, "(a wider terminal shows more columns)");
  return finish(&table);
}

static bool is_in_record(const struct table *table, size_t column) {
  return !same(vmscope_rows_column_style(table->rows, column), "hidden") &&
         vmscope_rows_value(table->rows, table->first, column).type != VMSCOPE_NOTHING;
}

vmscope_status table_add_record(struct buffer *out, const vmscope_rows *rows,
                                const struct table_format *format) {
  struct table table = table_of(rows, format, out);
  const char *name;
  size_t indent = 0;
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
    format_heading(&table, name, vmscope_rows_column_style(rows, column));
    if (is_in_record(&table, column) && table.cell.size + GAP > indent)
      indent = table.cell.size + GAP;
  }
  print_title(&table);
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
    if (!is_in_record(&table, column)) continue;
    const char *style = vmscope_rows_column_style(rows, column);
    format_heading(&table, name, style);
    put(&table, FAINT, text_in(&table.cell));
    table.owed = indent - table.cell.size;
    table.cell.size = 0;
    value_add(&table.cell, style, vmscope_rows_value(rows, table.first, column));
    put_wrapped(&table, PLAIN, indent);
  }
  return finish(&table);
}

vmscope_status table_add_note(struct buffer *out, const char *note,
                              const struct table_format *format) {
  static const char lead[] = "Note: ";
  struct table table = {.format = format, .out = out};
  put(&table, WARM, text_of(lead));
  set_cell(&table, note);
  put_wrapped(&table, PLAIN, strlen(lead));
  return finish(&table);
}

vmscope_status table_cells(const vmscope_rows *rows, const struct table_format *format,
                           vmscope_rows **result) {
  struct buffer unused = {0};
  struct table table = table_of(rows, format, &unused);
  struct column columns[MOST_COLUMNS] = {{"name", "text"}};
  choose_fields(&table);
  size_t count = 0;
  for (const struct field *field = table.fields; field < table.fields + table.field_count; field++)
    if (!field->is_bar) {
      columns[count] = (struct column){field->name, field->style};
      table.fields[count++] = *field;
    }
  vmscope_rows *cells = rows_create(columns, count ? count : 1);
  set_cell(&table, vmscope_rows_title(rows));
  rows_set_title(cells, "%s", buffer_string(&table.cell));
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(rows, i)); i++) {
    set_cell(&table, note);
    rows_add_note(cells, "%s", buffer_string(&table.cell));
  }
  for (size_t i = 0; i < count; i++) {
    format_heading(&table, columns[i].name, columns[i].style);
    rows_add_text(cells, text_in(&table.cell));
  }
  for (size_t row = table.first; row < table.end; row++)
    for (size_t i = 0; i < count; i++) {
      format_cell(&table, row, &table.fields[i]);
      rows_add_text(cells, text_in(&table.cell));
    }
  vmscope_status status = finish(&table);
  if (status) vmscope_rows_free(cells);
  return status ? status : rows_finish(cells, result);
}
