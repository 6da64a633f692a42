#include "protocol/stream/code_record.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static const struct position INNER = {1, 10, 11}, OUTER = {2, 20, 20};

static void write_example(struct code_writer *writer) {
  code_writer_add_region(writer, 0, VMSCOPE_REGION_PROLOG, "head");
  code_writer_add_step(writer, INNER, text_of("ADD"));
  code_writer_add_frame(writer, INNER);
  code_writer_add_frame(writer, OUTER);
  buffer_add_string(&writer->ir, "add");
  code_writer_end_span(writer, 0);
  code_writer_add_region(writer, 2, VMSCOPE_REGION_LOOP, "");
  for (uint32_t offset = 2; offset < 5; offset++) {
    code_writer_add_frame(writer, offset < 4 ? OUTER : INNER);
    code_writer_merge_span(writer, offset);
  }
  code_writer_finish(writer, (struct record_code){.id = 7}, text_of("name"), text_of("bytes"));
}

static void what_is_written_is_parsed_back(void **unused) {
  (void)unused;
  struct code_writer writer = {0};
  write_example(&writer);
  code_writer_reset(&writer);
  write_example(&writer);
  struct code_record code = code_record_open((const struct record *)writer.records.data);
  assert_int_equal(code.fixed.header.size, writer.records.size);
  assert_true(text_equals(code.name, text_of("name")) && text_equals(code.bytes, text_of("bytes")));
  struct code_region region;
  assert_true(code_record_next_region(&code, &region) && text_equals(region.name, text_of("head")));

  struct code_span span;
  struct position at;
  struct text bytecode;
  assert_true(code_record_next_span(&code, &span) && text_equals(span.ir, text_of("add")));
  assert_true(code_span_next_frame(&span, &at) && at.last_line == INNER.last_line);
  assert_true(code_span_next_frame(&span, &at) && at.function == OUTER.function);
  assert_false(code_span_next_frame(&span, &at));
  assert_true(code_span_next_step(&span, &at, &bytecode) && text_equals(bytecode, text_of("ADD")));
  assert_false(code_span_next_step(&span, &at, &bytecode));
  assert_true(code_record_next_span(&code, &span) && span.fixed.offset == 2);
  assert_true(code_record_next_span(&code, &span) && span.fixed.offset == 4); /* 3 was merged */
  assert_false(code_record_next_span(&code, &span) || code.tail.failed);
  code_writer_free(&writer);
}

static void a_record_that_is_cut_short_fails(void **unused) {
  (void)unused;
  struct code_writer writer = {0};
  write_example(&writer);
  for (uint32_t size = sizeof(struct record); size < writer.records.size; size += 8) {
    struct record *cut = malloc(size);
    assert_non_null(cut);
    memcpy(cut, writer.records.data, size);
    cut->size = size;
    struct code_record code = code_record_open(cut);
    for (struct code_span span; code_record_next_span(&code, &span);) continue;
    assert_true(code.tail.failed);
    free(cut);
  }
  code_writer_free(&writer);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(what_is_written_is_parsed_back),
                                     cmocka_unit_test(a_record_that_is_cut_short_fails)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
