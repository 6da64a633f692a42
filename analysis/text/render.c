/* The primitive `render`: rows as text for a person. docs/protocol.md has its options and layouts.
 *
 * The names and styles of the columns alone decide what a table looks like, so this knows no view.
 * A cell is formatted once to measure its column and once to print it. All text is the user's, and
 * gets into a cell only through add_text. */
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>

enum {
  MOST_COLUMNS = 64,
  GAP = 2,
  BAR_WIDTH = 8,
  NARROWEST_TEXT = 10, /* a column is not squeezed below this */
  READABLE_TEXT = 24,  /* on a screen, the count of samples goes before text is cut shorter */
  WIDEST_PADDING = 72, /* in a file, one long cell does not push every other line apart */
  DEEPEST_INDENT = 16  /* deeper levels of a tree are numbered instead */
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

struct render_options {
  size_t width;          /* in columns; with 0, nothing is cut */
  const char *more_text; /* NULL counts the rows that follow */
  int64_t unicode, ascii, colour, numbered, title, notes, more;
};

struct table {
  struct render_options options;
  const vmscope_rows *rows;
  size_t first, end; /* the rows that are shown; on a screen, that the columns are sized for */
  bool is_listing;   /* source or machine code, whose rows have a `kind` */
  bool is_screen;
  bool hides_zeros;       /* most rows have no samples, and the eye should find those that do */
  const char *bar_column; /* the percentage that has a bar */
  double full_bar;        /* the percentage that fills a bar */
  int indent, deepest;    /* a tree's spaces for each level, and the last level that gets them */
  double base_depth;      /* the level that is not indented */
  struct field fields[MOST_COLUMNS];
  size_t field_count;
  bool lacks_columns; /* for which the terminal has no room */
  struct buffer cell, line;
  vmscope_rows *result;
  size_t pending_spaces; /* spaces that the line gets only if something follows them */
};

static bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

static bool has_column(const vmscope_rows *rows, const char *name) {
  const char *found;
  for (size_t column = 0; (found = vmscope_rows_column_name(rows, column)); column++)
    if (same(found, name)) return true;
  return false;
}

/* ---- Lines ---- */

static void put(struct table *table, const char *colour, struct text text) {
  if (!text.size) return;
  bool coloured = table->options.colour && *colour;
  buffer_format(&table->line, "%*s%s", (int)table->pending_spaces, "", coloured ? colour : "");
  buffer_add(&table->line, text.data, text.size);
  if (coloured) buffer_add_string(&table->line, RESET);
  table->pending_spaces = 0;
}

/* Makes the line the next cell of the result. */
static void end_line(struct table *table) {
  rows_add_text(table->result, buffer_text(&table->line));
  table->line.size = table->pending_spaces = 0;
}

/* The ":12" or ":12-15" of a cell that is a place in the source, or nothing for any other text. */
static struct text line_number_of(struct text text) {
  const char *end = text.data + text.size, *start = end;
  while (start > text.data && strchr("0123456789-", start[-1])) start--;
  bool is_place =
      start < end && start > text.data && start[-1] == ':' && !memchr(text.data, ' ', text.size);
  return is_place ? (struct text){start - 1, (size_t)(end - start) + 1} : text_of("");
}

/* Puts the cell, cut to `width` on a terminal, and returns the columns that it took. A place in the
 * source keeps its line number, since a part of a number would read as another line.
 * `keep_end` cuts the beginning instead, unless the cell is only a file's name and a line. */
static size_t put_cut(struct table *table, const char *colour, size_t width, bool keep_end) {
  struct text text = buffer_text(&table->cell);
  if (!table->options.width || text_width(text) <= width) {
    put(table, colour, text);
    return text_width(text);
  }
  struct text dots = text_of(table->options.unicode ? "\u2026" : "..");
  size_t room = width > text_width(dots) ? width - text_width(dots) : 0;
  struct text tail = line_number_of(text);
  keep_end = keep_end && (!tail.size || memchr(text.data, '/', text.size));
  if (keep_end) tail = text_tail(text, room);
  if (text_width(tail) > room) tail.size = 0;
  struct text head = text_head(text, keep_end ? 0 : room - tail.size);
  dots = text_head(dots, width);
  put(table, colour, head);
  put(table, colour, dots);
  put(table, colour, tail);
  return text_width(head) + text_width(dots) + text_width(tail);
}

/* Puts the cell from the column `indent` on, over as many lines as the terminal needs. */
static void put_wrapped(struct table *table, const char *colour, size_t indent) {
  struct text text = buffer_text(&table->cell);
  size_t width = table->options.width;
  if (width && indent && indent + NARROWEST_TEXT >= width) {
    end_line(table);
    indent = 0;
  }
  while (width > NARROWEST_TEXT && text_width(text) > width - indent) {
    struct text head = text_head(text, width - indent);
    const char *space = memrchr(head.data, ' ', head.size + 1);
    if (space) head.size = (size_t)(space - head.data);
    put(table, colour, head);
    end_line(table);
    table->pending_spaces = indent;
    size_t used = head.size + (space != NULL);
    text = (struct text){text.data + used, text.size - used};
  }
  put(table, colour, text);
  end_line(table);
}

static void add_text(struct table *table, struct text text) {
  (table->options.ascii ? text_add_ascii : text_add_visible)(&table->cell, text);
}

static void set_cell(struct table *table, const char *text) {
  table->cell.size = 0;
  add_text(table, text_of(text));
}

/* ---- Cells ---- */

static void add_integer(struct buffer *out, const char *style, int64_t value) {
  if (same(style, "count"))
    text_add_count(out, value);
  else if (same(style, "address"))
    buffer_format(out, "0x%" PRIx64, (uint64_t)value);
  else
    buffer_format(out, same(style, "offset") ? "%" PRIx64 : "%" PRId64, value);
}

static void add_double(struct buffer *out, const char *style, double value) {
  if (same(style, "percent") && value > 0 && value < 0.05)
    buffer_add_string(out, "<0.1%");
  else if (same(style, "percent"))
    buffer_format(out, "%.1f%%", value);
  else
    buffer_format(out, same(style, "seconds") ? "%.3f s" : "%.6g", value);
}

/* In one of the styles of docs/views.md. What is not known adds nothing. */
static void add_value(struct table *table, const char *style, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: add_integer(&table->cell, style, value.as.integer); break;
  case VMSCOPE_DOUBLE: add_double(&table->cell, style, value.as.real); break;
  case VMSCOPE_STRING: add_text(table, (struct text){value.as.data, value.size}); break;
  case VMSCOPE_BYTES: text_add_hex(&table->cell, (struct text){value.as.data, value.size}); break;
  default: break;
  }
}

static void add_bar(struct table *table, double percent) {
  static const char *const eighths[] = {"",       "\u258f", "\u258e", "\u258d", "\u258c",
                                        "\u258b", "\u258a", "\u2589", "\u2588"};
  if (!(percent > 0)) return;
  double part = percent < table->full_bar ? percent / table->full_bar : 1;
  int length = (int)(part * BAR_WIDTH * 8 + 0.5);
  for (int left = table->is_screen && !length ? 1 : length; left > 0; left -= 8) {
    if (table->options.unicode)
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
    if (!is_heading(table, row)) add_bar(table, cell_number(table->rows, row, field->name));
    return;
  }
  if (same(field->name, NUMBER_COLUMN))
    value = (vmscope_value){VMSCOPE_INTEGER, 0, {(int64_t)row + 1}};
  if (table->hides_zeros && is_zero(value) && !is_heading(table, row) &&
      (same(field->style, "count") || same(field->style, "percent")))
    return;
  /* Without self time, the category is only that of what the row calls. */
  if (same(field->name, "category") && is_zero(cell_value(table->rows, row, "self"))) return;
  double depth = same(field->name, "name") ? cell_number(table->rows, row, "depth") : 0;
  double level = depth - table->base_depth;
  if (level > table->deepest)
    buffer_format(&table->cell, "%*s[%.0f] ", table->indent * table->deepest, "", depth);
  else if (level > 0)
    buffer_format(&table->cell, "%*s", table->indent * (int)level, "");
  add_value(table, field->style, value);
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

/* ---- Columns ---- */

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
    size_t width = text_width(buffer_text(&table->cell));
    if (width > field.width) field.width = width;
  }
  if (!field.width || table->field_count == MOST_COLUMNS) return;
  format_heading(table, field.name, field.style);
  size_t heading = text_width(buffer_text(&table->cell));
  if (!field.is_bar && heading > field.width) field.width = heading;
  if (!table->options.width && field.width > WIDEST_PADDING) field.width = WIDEST_PADDING;
  table->fields[table->field_count++] = field;
}

static void choose_fields(struct table *table) {
  /* A listing spreads its samples thin, so there the hottest line fills the bar, as on a screen. */
  table->full_bar = table->is_listing || table->is_screen ? WARM_PERCENT : 100;
  for (size_t row = table->first; row < table->end; row++) {
    double heat = cell_number(table->rows, row, table->bar_column);
    if (heat > table->full_bar && !is_heading(table, row)) table->full_bar = heat;
  }
  if (table->options.numbered)
    add_field(table, (struct field){.name = NUMBER_COLUMN, .style = "number"});
  const char *name;
  for (size_t column = 0; (name = vmscope_rows_column_name(table->rows, column)); column++) {
    const char *style = vmscope_rows_column_style(table->rows, column);
    if (same(style, "hidden")) continue;
    add_field(table, (struct field){column, name, style, 0, holds_text(table, column), false});
    if (same(name, table->bar_column))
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
  return same(field->name, "name") || same(field->name, "text") ||
         same(field->style, "instruction");
}

static void drop_field(struct table *table, size_t index) {
  struct field *field = &table->fields[index];
  memmove(field, field + 1, (--table->field_count - index) * sizeof *field);
  table->lacks_columns = true;
}

/* On a screen, the column that names the row keeps more of its width than the others. */
static size_t weighted_width(const struct table *table, const struct field *field) {
  return field->width * (table->is_screen && names_row(field) ? 2 : 3);
}

/* Narrows the widest text until the line fits. If that cannot be enough, columns are dropped first,
 * from the right, and last of all those that name the row. Numbers are never cut. */
static void fit(struct table *table) {
  size_t width = table->options.width;
  if (!width) return;
  for (size_t i = table->field_count; i-- > 1 && line_width(table, READABLE_TEXT) > width;)
    if (table->is_screen && same(table->fields[i].name, "self")) drop_field(table, i);
  for (size_t i = table->field_count; i-- > 1 && line_width(table, NARROWEST_TEXT) > width;)
    if (!names_row(&table->fields[i])) drop_field(table, i);
  while (table->field_count > 2 && line_width(table, NARROWEST_TEXT) > width)
    drop_field(table, table->field_count - 1);
  for (size_t needed = line_width(table, SIZE_MAX); needed > width; needed--) {
    struct field *widest = NULL;
    for (struct field *field = table->fields; field < table->fields + table->field_count; field++)
      if (field->is_text && field->width > NARROWEST_TEXT &&
          (!widest || weighted_width(table, field) > weighted_width(table, widest)))
        widest = field;
    if (!widest) return;
    widest->width--;
    /* A tree's indentation leaves half of its column to the names. */
    if (same(widest->name, "name") && widest->width / 2 < (size_t)table->indent * table->deepest)
      table->deepest = (int)widest->width / 2 / table->indent;
  }
}

/* ---- Printing ---- */

static void put_field(struct table *table, const struct field *field, const char *colour) {
  size_t width = text_width(buffer_text(&table->cell));
  if (field->is_text) {
    width = put_cut(table, colour, field->width, same(field->name, "where"));
    table->pending_spaces += width < field->width ? field->width - width : 0;
  } else {
    table->pending_spaces += width < field->width ? field->width - width : 0;
    put(table, colour, buffer_text(&table->cell));
  }
  table->pending_spaces += GAP;
}

/* The colours of the categories are also in viewer/lua/vmscope/render.lua, for the timeline. */
static const char *screen_colour_of(const struct table *table, size_t row,
                                    const struct field *field) {
  static const char *const colours[][2] = {{"jit", "\033[32m"},     {"interpreter", "\033[34m"},
                                           {"gc", "\033[35m"},      {"compiler", "\033[33m"},
                                           {"runtime", "\033[36m"}, {"native", "\033[31m"},
                                           {"system", "\033[90m"},  {"source", SOURCE},
                                           {"bytecode", FAINT},     {"ir", FAINT},
                                           {"where", FAINT},        {"self", FAINT}};
  const char *category = cell_string(table->rows, row, "category");
  const char *key =
      category && cell_is(table->rows, row, field->name, category) ? category : field->name;
  for (size_t i = 0; i < sizeof colours / sizeof *colours; i++)
    if (same(key, colours[i][0]) || same(field->style, colours[i][0])) return colours[i][1];
  return NULL;
}

static const char *colour_of(const struct table *table, size_t row, const struct field *field) {
  double heat = cell_number(table->rows, row, table->bar_column);
  if (is_heading(table, row)) return BOLD;
  const char *colour = table->is_screen ? screen_colour_of(table, row, field) : NULL;
  if (colour) return colour;
  if (same(field->style, "bytes") || same(field->style, "offset")) return FAINT;
  if (table->is_listing || same(field->name, table->bar_column)) {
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

/* Adds the whole text of the cells that do not fit to `cut`, unless that is NULL. */
static void print_row(struct table *table, size_t row, struct buffer *cut) {
  for (const struct field *field = table->fields; field < table->fields + table->field_count;
       field++) {
    format_cell(table, row, field);
    put_field(table, field, colour_of(table, row, field));
    if (!cut || text_width(buffer_text(&table->cell)) <= field->width) continue;
    const char *whole = buffer_string(&table->cell);
    buffer_format(cut, "%s%s", cut->size ? "  " : "", whole + strspn(whole, " "));
  }
  end_line(table);
}

static void print_remark(struct table *table, const char *remark) {
  set_cell(table, remark);
  put_wrapped(table, FAINT, 0);
}

/* ---- The layouts ---- */

static const struct column LINE_COLUMN = {"line", "text"};

static void print_title(struct table *table) {
  set_cell(table, vmscope_rows_title(table->rows));
  if (table->cell.size && table->options.title) put_wrapped(table, BOLD, 0);
}

static void print_notes(struct table *table) {
  static const char lead[] = "Note: ";
  const char *note;
  for (size_t i = 0; table->options.notes && (note = vmscope_rows_note(table->rows, i)); i++) {
    put(table, WARM, text_of(lead));
    set_cell(table, note);
    put_wrapped(table, PLAIN, strlen(lead));
  }
}

static void render_table(struct table *table) {
  table->result = rows_create(&LINE_COLUMN, 1);
  choose_fields(table);
  fit(table);
  print_title(table);
  if (table->first < table->end) print_headings(table);
  for (size_t row = table->first; row < table->end; row++) {
    if (row > table->first && is_heading(table, row)) end_line(table);
    print_row(table, row, NULL);
  }
  if (table->first == table->end) print_remark(table, "(nothing)");
  size_t left = vmscope_rows_count(table->rows) - table->end;
  if (left && table->options.more_text) {
    print_remark(table, table->options.more_text);
  } else if (left && table->options.more) {
    set_cell(table, "(and ");
    text_add_count(&table->cell, (int64_t)left);
    buffer_format(&table->cell, " more row%s)", left == 1 ? "" : "s");
    put_wrapped(table, FAINT, 0);
  }
  if (table->lacks_columns) print_remark(table, "(a wider terminal shows more columns)");
  print_notes(table);
}

/* Formats the column's heading, and returns whether a record has a line for it. */
static bool format_label(struct table *table, size_t column) {
  const char *style = vmscope_rows_column_style(table->rows, column);
  format_heading(table, vmscope_rows_column_name(table->rows, column), style);
  return !same(style, "hidden") && vmscope_rows_value(table->rows, table->first, column).type;
}

static void render_record(struct table *table) {
  const vmscope_rows *rows = table->rows;
  table->result = rows_create(&LINE_COLUMN, 1);
  size_t indent = 0;
  for (size_t column = 0; vmscope_rows_column_name(rows, column); column++)
    if (format_label(table, column) && text_width(buffer_text(&table->cell)) + GAP > indent)
      indent = text_width(buffer_text(&table->cell)) + GAP;
  print_title(table);
  for (size_t column = 0; vmscope_rows_column_name(rows, column); column++) {
    if (!format_label(table, column)) continue;
    put(table, FAINT, buffer_text(&table->cell));
    table->pending_spaces = indent - text_width(buffer_text(&table->cell));
    table->cell.size = 0;
    add_value(table, vmscope_rows_column_style(rows, column),
              vmscope_rows_value(rows, table->first, column));
    put_wrapped(table, PLAIN, indent);
  }
  print_notes(table);
}

static void render_screen(struct table *table) {
  static const struct column columns[] = {{"line", "text"}, {"cut", "text"}};
  const vmscope_rows *rows = table->rows;
  size_t first = table->first, end = table->end;
  table->result = ROWS_CREATE(columns);
  table->first = 0;
  table->end = vmscope_rows_count(rows);
  table->is_screen = true;
  table->indent = 1;
  table->hides_zeros |= has_column(rows, "to") || has_column(rows, "end"); /* a chart's buckets */
  if (has_column(rows, "depth") && has_column(rows, "total_percent"))
    table->bar_column = "total_percent";
  choose_fields(table);
  fit(table);
  /* A tree moves as far to the left as the rows in sight allow. */
  for (size_t row = first; row < end; row++)
    if (row == first || cell_number(rows, row, "depth") < table->base_depth)
      table->base_depth = cell_number(rows, row, "depth");

  struct buffer cut = {0};
  print_headings(table);
  rows_add_nothing(table->result);
  for (size_t row = first; row < end; row++, cut.size = 0) {
    print_row(table, row, &cut);
    rows_add_string(table->result, cut.size ? buffer_string(&cut) : NULL);
  }
  table->line.failed |= cut.failed;
  buffer_free(&cut);
}

static void render_lines(struct table *table) {
  static const struct column columns[] = {{"line", "text"}, {"width", "count"}};
  struct field field = {.name = vmscope_rows_column_name(table->rows, 0),
                        .style = vmscope_rows_column_style(table->rows, 0)};
  table->result = ROWS_CREATE(columns);
  for (size_t row = table->first; row < table->end; row++) {
    format_cell(table, row, &field);
    size_t width = put_cut(table, PLAIN, table->options.width, same(field.name, "where"));
    end_line(table);
    rows_add_integer(table->result, (int64_t)width);
  }
}

static void render_cells(struct table *table) {
  struct column columns[MOST_COLUMNS] = {{"name", "text"}};
  table->bar_column = "";
  choose_fields(table);
  size_t count = table->field_count;
  for (size_t i = 0; i < count; i++)
    columns[i] = (struct column){table->fields[i].name, table->fields[i].style};
  vmscope_rows *cells = table->result = rows_create(columns, count ? count : 1);
  set_cell(table, vmscope_rows_title(table->rows));
  rows_set_title(cells, "%s", buffer_string(&table->cell));
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(table->rows, i)); i++) {
    set_cell(table, note);
    rows_add_note(cells, "%s", buffer_string(&table->cell));
  }
  for (size_t i = 0; i < count; i++) {
    format_heading(table, columns[i].name, columns[i].style);
    rows_add_text(cells, buffer_text(&table->cell));
  }
  for (size_t row = table->first; row < table->end; row++)
    for (size_t i = 0; i < count; i++) {
      format_cell(table, row, &table->fields[i]);
      rows_add_text(cells, buffer_text(&table->cell));
    }
}

/* ---- The primitive ---- */

static vmscope_status read_options(struct table *table, const struct query *query) {
  struct render_options *options = &table->options;
  int64_t width = 0, first = 0, limit = INT64_MAX;
  vmscope_status status = query_allow(
      query, "width first limit unicode ascii colour numbered title notes more more_text layout");
  if (!status) status = query_integer(query, "width", 0, INT32_MAX, &width);
  if (!status) status = query_integer(query, "first", 0, INT64_MAX, &first);
  if (!status) status = query_integer(query, "limit", 0, INT64_MAX, &limit);
  if (!status) status = query_integer(query, "unicode", 0, 1, &options->unicode);
  if (!status) status = query_integer(query, "ascii", 0, 1, &options->ascii);
  if (!status) status = query_integer(query, "colour", 0, 1, &options->colour);
  if (!status) status = query_integer(query, "numbered", 0, 1, &options->numbered);
  if (!status) status = query_integer(query, "title", 0, 1, &options->title);
  if (!status) status = query_integer(query, "notes", 0, 1, &options->notes);
  if (!status) status = query_integer(query, "more", 0, 1, &options->more);
  options->width = (size_t)width;
  options->more_text = query_get(query, "more_text");
  size_t count = vmscope_rows_count(table->rows);
  table->first = (size_t)first < count ? (size_t)first : count;
  table->end = (size_t)limit < count - table->first ? table->first + (size_t)limit : count;
  return status;
}

static vmscope_status render(struct table *table, const char *layout) {
  static const struct {
    const char *name;
    void (*render)(struct table *table);
  } layouts[] = {{"table", render_table},
                 {"record", render_record},
                 {"cells", render_cells},
                 {"screen", render_screen},
                 {"lines", render_lines}};
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
    if (!same(layout ? layout : "table", layouts[i].name)) continue;
    layouts[i].render(table);
    return table->cell.failed || table->line.failed ? error_no_memory() : VMSCOPE_OK;
  }
  return error_set(VMSCOPE_INVALID,
                   "layout must be table, record, cells, screen or lines, not '%s'", layout);
}

vmscope_status analysis_render(const vmscope_rows *rows, const char *options,
                               vmscope_rows **result) {
  bool is_listing = cell_string(rows, 0, "kind") != NULL;
  struct table table = {.options = {.title = 1, .notes = 1, .more = 1},
                        .rows = rows,
                        .is_listing = is_listing,
                        .hides_zeros = is_listing,
                        .bar_column = HEAT_COLUMN,
                        .indent = 2,
                        .deepest = DEEPEST_INDENT};
  struct query query;
  vmscope_status status = query_parse(&query, options);
  if (!status) status = read_options(&table, &query);
  if (!status) status = render(&table, query_get(&query, "layout"));
  query_free(&query);
  buffer_free(&table.cell);
  buffer_free(&table.line);
  if (status) vmscope_rows_free(table.result);
  return status ? status : rows_finish(table.result, result);
}
