#include "protocol/stream/code_record.h"

/* ---- Writing ---- */

static void add_region(struct code_writer *writer, struct code_region region) {
  buffer_add(&writer->regions, &region.offset, sizeof region.offset);
  buffer_add(&writer->regions, &region.kind, sizeof region.kind);
  record_add_text(&writer->regions, region.name);
  writer->region_count++;
}

void code_writer_add_region(struct code_writer *writer, uint32_t offset, uint32_t kind,
                            const char *name) {
  add_region(writer, (struct code_region){offset, kind, text_of(name)});
}

void code_writer_copy_regions(struct code_writer *writer, struct code_record *code) {
  for (struct code_region region; code_record_next_region(code, &region);)
    add_region(writer, region);
}

void code_writer_add_frame(struct code_writer *writer, struct position position) {
  if (writer->stack.size < SAMPLE_MAX_FRAMES * sizeof position)
    buffer_add(&writer->stack, &position, sizeof position);
}

void code_writer_add_step(struct code_writer *writer, struct position position,
                          struct text bytecode) {
  if (writer->step_count == UINT16_MAX) return;
  buffer_add(&writer->steps, &position, sizeof position);
  record_add_text(&writer->steps, bytecode);
  writer->step_count++;
}

static void empty_open_span(struct code_writer *writer) {
  writer->spans.failed |= writer->stack.failed || writer->steps.failed || writer->ir.failed;
  buffer_reset(&writer->stack);
  buffer_reset(&writer->steps);
  buffer_reset(&writer->ir);
  writer->step_count = 0;
}

void code_writer_end_span(struct code_writer *writer, uint32_t offset) {
  struct span span = {offset, (uint16_t)(writer->stack.size / sizeof(struct position)),
                      writer->step_count};
  writer->last_span = writer->spans.size;
  buffer_add(&writer->spans, &span, sizeof span);
  buffer_add(&writer->spans, writer->stack.data, writer->stack.size);
  buffer_add(&writer->spans, writer->steps.data, writer->steps.size);
  record_add_text(&writer->spans, buffer_text(&writer->ir));
  writer->span_count++;
  empty_open_span(writer);
}

void code_writer_merge_span(struct code_writer *writer, uint32_t offset) {
  struct cursor spans = cursor_over(writer->spans.data, writer->spans.size);
  struct code_span last;
  if (writer->spans.size) cursor_take(&spans, writer->last_span);
  if (!writer->step_count && !writer->ir.size && code_span_read(&spans, &last) &&
      !last.fixed.step_count &&
      text_equals((struct text){last.stack.at, last.stack.left}, buffer_text(&writer->stack)))
    empty_open_span(writer);
  else
    code_writer_end_span(writer, offset);
}

void code_writer_begin_evidence(struct code_writer *writer, const char *decoder,
                                struct text functions) {
  record_add_text(&writer->evidence, text_of(decoder));
  record_add_text(&writer->evidence, functions);
  writer->evidence_start = writer->evidence.size;
}

static void add_evidence(struct code_writer *writer) {
  const struct buffer *evidence = &writer->evidence;
  size_t start = writer->evidence_start;
  buffer_add(&writer->records, evidence->data, start);
  record_add_text(&writer->records, (struct text){evidence->data + start, evidence->size - start});
}

void code_writer_finish(struct code_writer *writer, struct record_code fixed, struct text name,
                        struct text bytes) {
  struct buffer *records = &writer->records;
  fixed.header.kind = RECORD_CODE;
  fixed.region_count = writer->region_count;
  fixed.span_count = writer->span_count;
  bool has_evidence = writer->evidence_start && !writer->evidence.failed;
  fixed.flags =
      (fixed.flags & ~(uint32_t)CODE_HAS_EVIDENCE) | (has_evidence ? CODE_HAS_EVIDENCE : 0);
  size_t begin = record_begin(records, &fixed, sizeof fixed);
  record_add_text(records, name);
  record_add_text(records, bytes);
  buffer_add(records, writer->regions.data, writer->regions.size);
  buffer_add(records, writer->spans.data, writer->spans.size);
  if (has_evidence) add_evidence(writer);
  record_end(records, begin);
  records->failed |= writer->regions.failed || writer->spans.failed;
}

static void empty(struct code_writer *writer, void (*empty_buffer)(struct buffer *)) {
  struct buffer *buffers[] = {&writer->records, &writer->ir,    &writer->regions, &writer->spans,
                              &writer->stack,   &writer->steps, &writer->evidence};
  for (size_t i = 0; i < sizeof buffers / sizeof(struct buffer *); i++) empty_buffer(buffers[i]);
  writer->region_count = writer->span_count = writer->step_count = 0;
  writer->evidence_start = 0;
}

void code_writer_reset(struct code_writer *writer) { empty(writer, buffer_reset); }
void code_writer_free(struct code_writer *writer) { empty(writer, buffer_free); }

void code_add_update(struct buffer *records, struct record_code_update update, struct text bytes) {
  size_t begin = record_begin(records, &update, sizeof update);
  if (update.header.kind == RECORD_CODE_CHANGE) record_add_text(records, bytes);
  record_end(records, begin);
}

/* ---- Parsing ---- */

struct code_record code_record_open(const struct record *record) {
  struct code_record code;
  code.tail = record_open(record, &code.fixed, sizeof code.fixed);
  code.name = cursor_text(&code.tail);
  code.bytes = cursor_text(&code.tail);
  code.regions_left = code.fixed.region_count;
  code.spans_left = code.fixed.span_count;
  return code;
}

bool code_record_next_region(struct code_record *code, struct code_region *region) {
  if (!code->regions_left) return false;
  code->regions_left--;
  region->offset = cursor_u32(&code->tail);
  region->kind = cursor_u32(&code->tail);
  region->name = cursor_text(&code->tail);
  return !code->tail.failed;
}

bool code_record_next_span(struct code_record *code, struct code_span *span) {
  for (struct code_region skipped; code_record_next_region(code, &skipped);) continue;
  if (!code->spans_left) return false;
  code->spans_left--;
  return code_span_read(&code->tail, span);
}

struct code_evidence code_record_evidence(struct code_record *code) {
  struct code_evidence evidence = {text_of(""), text_of(""), text_of("")};
  if (!(code->fixed.flags & CODE_HAS_EVIDENCE)) return evidence;
  for (struct code_span skipped; code_record_next_span(code, &skipped);) continue;
  evidence.decoder = cursor_text(&code->tail);
  evidence.functions = cursor_text(&code->tail);
  evidence.bytes = cursor_text(&code->tail);
  return evidence;
}

bool code_span_read(struct cursor *cursor, struct code_span *span) {
  cursor_read(cursor, &span->fixed, sizeof span->fixed);
  struct text stack = cursor_take(cursor, span->fixed.depth * sizeof(struct position));
  span->stack = cursor_over(stack.data, stack.size);
  span->steps = *cursor;
  for (unsigned i = 0; i < span->fixed.step_count && !cursor->failed; i++) {
    cursor_take(cursor, sizeof(struct position));
    cursor_text(cursor);
  }
  span->steps.left -= cursor->left;
  span->ir = cursor_text(cursor);
  return !cursor->failed;
}

bool code_span_next_frame(struct code_span *span, struct position *position) {
  return cursor_read(&span->stack, position, sizeof *position);
}

bool code_span_next_step(struct code_span *span, struct position *position, struct text *bytecode) {
  cursor_read(&span->steps, position, sizeof *position);
  *bytecode = cursor_text(&span->steps);
  return !span->steps.failed;
}
