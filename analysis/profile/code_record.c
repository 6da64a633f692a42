#include "analysis/profile/code_record.h"

#include "analysis/profile/format.h"

bool code_record_index(const struct record *record, struct buffer *spans) {
  struct code_record code = code_record_open(record);
  uint32_t least = 0;
  for (struct code_span span; code_record_next_span(&code, &span);) {
    if (span.fixed.offset < least || span.fixed.depth > SAMPLE_MAX_FRAMES) return false;
    least = span.fixed.offset;
    struct span_entry entry = {span.fixed.offset, span.fixed.depth,
                               (uint32_t)(span.stack.at - (const char *)record)};
    buffer_add(spans, &entry, sizeof entry);
  }
  return !code.tail.failed && code.fixed.id != 0 && code.fixed.category < CATEGORY_COUNT &&
         code.fixed.address + code.bytes.size > code.fixed.address;
}

static void write_span(struct function_set *functions, uint32_t row, struct code_span *span,
                       struct buffer *blob) {
  struct position position;
  blob->size = 0;
  while (code_span_next_frame(span, &position)) {
    format_add_number(blob, function_row(functions, position.function));
    format_add_number(blob, position.line);
    format_add_number(blob,
                      position.last_line > position.line ? position.last_line : position.line);
  }
  size_t steps = blob->size;
  for (struct text bytecode; code_span_next_step(span, &position, &bytecode);) {
    format_add_number(blob, function_row(functions, position.function));
    format_add_number(blob, position.line);
    format_add_number(blob, bytecode.size);
    buffer_add(blob, bytecode.data, bytecode.size);
  }
  if (!tables_check_memory(functions->tables, !blob->failed)) return;
  TABLES_RUN(functions->tables, PUT_SPAN, sql_integer(row), sql_integer(span->fixed.offset),
             sql_blob(blob->data, steps),
             blob->size > steps ? sql_blob(blob->data + steps, blob->size - steps) : SQL_NULL,
             sql_known_text(span->ir));
}

void code_record_write(struct function_set *functions, uint32_t row, const struct record *record) {
  struct code_record code = code_record_open(record);
  for (struct code_region region; code_record_next_region(&code, &region);)
    TABLES_RUN(functions->tables, PUT_REGION, sql_integer(row), sql_integer(region.offset),
               sql_integer(region.kind), sql_known_text(region.name));
  for (struct code_span span; code_record_next_span(&code, &span);)
    write_span(functions, row, &span, &functions->scratch);
}
