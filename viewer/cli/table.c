#include "viewer/cli/table.h"

#include "analysis/text/table.h"

static struct table_format format_of(const struct terminal *terminal) {
  return (struct table_format){
      .width = terminal->width, .colour = terminal->colour, .unicode = terminal->unicode};
}

static vmscope_status print(const struct terminal *terminal, struct buffer *lines,
                            vmscope_status status) {
  if (!status) (void)fputs(buffer_string(lines), terminal->stream);
  buffer_free(lines);
  return status;
}

vmscope_status table_print(const struct terminal *terminal, const vmscope_rows *rows,
                           size_t limit) {
  struct buffer lines = {0};
  struct table_format format = format_of(terminal);
  format.limit = table_is_listing(rows) ? SIZE_MAX : limit;
  format.more = "(and more: --all shows every row)";
  return print(terminal, &lines, table_add(&lines, rows, &format));
}

vmscope_status table_print_record(const struct terminal *terminal, const vmscope_rows *rows) {
  struct buffer lines = {0};
  struct table_format format = format_of(terminal);
  return print(terminal, &lines, table_add_record(&lines, rows, &format));
}

vmscope_status table_print_note(const struct terminal *terminal, const char *note) {
  struct buffer lines = {0};
  struct table_format format = format_of(terminal);
  return print(terminal, &lines, table_add_note(&lines, note, &format));
}
