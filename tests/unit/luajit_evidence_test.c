/* From a trace's evidence to its spans: what is said where the code cannot be parsed, and that
 * damaged evidence does no harm. */
#include "protocol/stream/span_decoder.h"
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/luajit/evidence.h"

enum { DRIVER = 11, HELPER = 13, BUILTIN = 15, NUMBER = 14, XMM1 = 17 };

struct example {
  struct trace_evidence fixed;
  struct lj_ir ir[3];
  struct inlined_call calls[2];
  struct step steps[3];
  struct lj_snapshot snapshots[2];
  uint32_t map[2];
};

/* The driver, on lines 4 to 8, adds on line 6, and there calls the helper, which divides. */
static struct example example(void) {
  return (struct example){
      {.ir_start = IR_BIAS,
       .ir_end = IR_BIAS + 3,
       .call_count = 2,
       .step_count = 3,
       .snapshot_count = 2,
       .map_size = 2,
       .was_followed = true},
      {{.operation = IR_BASE},
       {IR_BIAS, IR_BIAS, NUMBER, IR_ADD, XMM1, 0},
       {IR_BIAS + 1, IR_BIAS + 1, NUMBER, IR_DIV, XMM1, 0}},
      {{DRIVER, NO_CALL, 0, 16, 4, 8, 0, false}, {HELPER, 0, 6, 64, 1, 3, 0, false}},
      {{.line = 6, .root = 16, .first_ir = IR_BIAS},
       {.line = 6, .root = 16, .first_ir = IR_BIAS + 1},
       {.call = 1, .line = 2, .root = 16, .first_ir = IR_BIAS + 2}},
      {{.first_ir = IR_BIAS + 1}, {.first_ir = IR_BIAS + 3, .code_offset = 24}},
      {0}};
}

struct found {
  uint32_t span_count, depth; /* the depth and the innermost frame are the first span's */
  struct position innermost;
};

static vmscope_status read_spans(void *context, const struct record *record) {
  struct found *found = context;
  struct code_record code = code_record_open(record);
  assert_false(code.fixed.flags & CODE_HAS_EVIDENCE);
  uint32_t least = 0;
  for (struct code_span span; code_record_next_span(&code, &span); least = span.fixed.offset + 1) {
    assert_in_range(span.fixed.offset, least, code.bytes.size - 1);
    if (found->span_count++) continue;
    found->depth = span.fixed.depth;
    code_span_next_frame(&span, &found->innermost);
  }
  assert_false(code.tail.failed);
  return VMSCOPE_OK;
}

/* The code is nothing that LuaJIT would generate. */
static struct found decode(const struct example *evidence, size_t size) {
  char code[24];
  struct code_writer writer = {0};
  code_writer_begin_evidence(&writer, EVIDENCE_DECODER, text_of(""));
  buffer_add(&writer.evidence, evidence, size);
  code_writer_finish(&writer, (struct record_code){.id = 1, .address = 0x1000}, text_of("trace"),
                     (struct text){memset(code, 0xf4, sizeof code), sizeof code});
  struct found found = {0};
  assert_int_equal(
      analysis_decode_spans((const struct record *)writer.records.data, read_spans, &found),
      VMSCOPE_OK);
  code_writer_free(&writer);
  return found;
}

static void assert_only_frame(struct example evidence, uint32_t line, uint32_t last_line) {
  struct found found = decode(&evidence, sizeof evidence);
  assert_int_equal(found.depth, 1);
  assert_int_equal(found.innermost.function, DRIVER);
  assert_int_equal(found.innermost.line, line);
  assert_int_equal(found.innermost.last_line, last_line);
}

static void a_stretch_that_may_hold_another_function_has_no_single_line(void **state) {
  (void)state;
  struct example evidence = example();
  assert_only_frame(evidence, 4, 8);
  evidence.calls[0].line = evidence.calls[0].last_line = 6;
  assert_only_frame(evidence, 0, 0);
}

static void a_stretch_of_several_lines_has_their_range(void **state) {
  (void)state;
  struct example evidence = example();
  evidence.calls[1].caller_line = 7;
  assert_only_frame(evidence, 6, 7);
}

static void a_builtin_leaves_the_line_exact(void **state) {
  (void)state;
  struct example evidence = example();
  evidence.calls[1] = (struct inlined_call){BUILTIN, 0, 6, 64, 0, 0, 40, true};
  evidence.steps[2].index = NO_BYTECODE;
  assert_only_frame(evidence, 6, 6);
}

static void evidence_that_is_cut_short_gives_no_spans(void **state) {
  (void)state;
  struct example evidence = example();
  for (size_t size = 0; size < sizeof evidence; size++)
    assert_int_equal(decode(&evidence, size).span_count, 0);
}

static void damaged_evidence_gives_sound_spans_or_none(void **state) {
  (void)state;
  uint64_t seed = 1;
  unsigned decoded = 0;
  for (int round = 0; round < 20000; round++) {
    struct example evidence = example();
    damage_bytes(&seed, &evidence, sizeof evidence);
    decoded += decode(&evidence, sizeof evidence).span_count > 0;
  }
  assert_in_range(decoded, 5000, 19000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_stretch_that_may_hold_another_function_has_no_single_line),
      cmocka_unit_test(a_stretch_of_several_lines_has_their_range),
      cmocka_unit_test(a_builtin_leaves_the_line_exact),
      cmocka_unit_test(evidence_that_is_cut_short_gives_no_spans),
      cmocka_unit_test(damaged_evidence_gives_sound_spans_or_none)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
