/* The primitive `stack_at`: the guest stack at an address in generated code. */
#include "analysis/views/spans.h"
#include "analysis/views/views.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>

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
