#include "analysis/profile/code_record.h"

struct region {
  uint32_t offset, kind;
  struct text name;
};

struct whole_span {
  struct span fixed;
  struct text positions, steps, ir;
};

struct code_record code_record_open(const struct record *record) {
  struct code_record code;
  code.regions = record_open(record, &code.fixed, sizeof code.fixed);
  code.name = cursor_text(&code.regions);
  code.bytes = cursor_text(&code.regions);
  return code;
}

static struct region read_region(struct cursor *cursor) {
  struct region region;
  region.offset = cursor_u32(cursor);
  region.kind = cursor_u32(cursor);
  region.name = cursor_text(cursor);
  return region;
}

static struct whole_span read_span(struct cursor *cursor) {
  struct whole_span span;
  cursor_read(cursor, &span.fixed, sizeof span.fixed);
  span.positions = cursor_take(cursor, span.fixed.depth * sizeof(struct position));
  span.steps.data = cursor->at;
  for (unsigned i = 0; i < span.fixed.step_count && !cursor->failed; i++) {
    cursor_take(cursor, sizeof(struct position));
    cursor_text(cursor);
  }
  span.steps.size = (size_t)(cursor->at - span.steps.data);
  span.ir = cursor_text(cursor);
  return span;
}

bool code_record_index(const struct record *record, struct buffer *spans) {
  struct code_record code = code_record_open(record);
  struct cursor *tail = &code.regions;
  for (uint32_t i = 0; i < code.fixed.region_count && !tail->failed; i++) read_region(tail);
  for (uint32_t i = 0, least = 0; i < code.fixed.span_count; i++) {
    struct whole_span span = read_span(tail);
    if (tail->failed || span.fixed.offset < least || span.fixed.depth > SAMPLE_MAX_FRAMES)
      return false;
    least = span.fixed.offset;
    struct span_entry entry = {span.fixed.offset, span.fixed.depth,
                               (uint32_t)(span.positions.data - (const char *)record)};
    buffer_add(spans, &entry, sizeof entry);
  }
  return !tail->failed && code.fixed.id != 0 && code.fixed.category < CATEGORY_COUNT &&
         code.fixed.address + code.bytes.size > code.fixed.address;
}

static void write_span(struct builder *builder, uint32_t row, const struct whole_span *span,
                       struct buffer *blob) {
  struct position position;
  blob->size = 0;
  struct cursor cursor = cursor_over(span->positions.data, span->positions.size);
  while (cursor_read(&cursor, &position, sizeof position)) {
    format_add_number(blob, function_row(builder, position.function));
    format_add_number(blob, position.line);
    format_add_number(blob,
                      position.last_line > position.line ? position.last_line : position.line);
  }
  size_t steps = blob->size;
  cursor = cursor_over(span->steps.data, span->steps.size);
  while (cursor_read(&cursor, &position, sizeof position)) {
    struct text bytecode = cursor_text(&cursor);
    format_add_number(blob, function_row(builder, position.function));
    format_add_number(blob, position.line);
    format_add_number(blob, bytecode.size);
    buffer_add(blob, bytecode.data, bytecode.size);
  }
  if (!tables_memory(builder->tables, !blob->failed)) return;
  TABLES_RUN(builder->tables, PUT_SPAN, sql_integer(row), sql_integer(span->fixed.offset),
             sql_blob(blob->data, steps),
             blob->size > steps ? sql_blob(blob->data + steps, blob->size - steps) : SQL_NULL,
             sql_known_text(span->ir));
}

void code_record_write(struct builder *builder, uint32_t row, const struct record *record) {
  struct code_record code = code_record_open(record);
  for (uint32_t i = 0; i < code.fixed.region_count; i++) {
    struct region region = read_region(&code.regions);
    TABLES_RUN(builder->tables, PUT_REGION, sql_integer(row), sql_integer(region.offset),
               sql_integer(region.kind), sql_known_text(region.name));
  }
  for (uint32_t i = 0; i < code.fixed.span_count; i++) {
    struct whole_span span = read_span(&code.regions);
    write_span(builder, row, &span, &builder->scratch);
  }
}
