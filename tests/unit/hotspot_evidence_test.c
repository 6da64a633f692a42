/* From a compiled method's evidence to its spans: which line the instructions get that the compiler
 * says nothing of, and that damaged evidence does no harm. */
#include "protocol/stream/span_decoder.h"
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/hotspot/evidence.h"

enum { CALLER = 11, INLINED = 13, CODE_SIZE = 48 };

/* Each line is a run. */
static const char CODE[CODE_SIZE + 1] =
    "\x48\x01\xd8\xeb\x00"                         /*  0: add; jmp 5 */
    "\xe8\0\0\0\0"                                 /*  5: call */
    "\x48\x89\x44\x24\x38\xeb\xf4\x90\xe8\0\0\0\0" /* 10: mov [rsp+56], rax; jmp 5; nop; call */
    "\x48\x89\xd8\xeb\xee\xeb\x0e\xff\xc0"         /* 23: mov rax, rbx; jmp 10; jmp 44; inc */
    "\x48\x8b\x03\xeb\xe0\xff\xc0"                 /* 32: mov rax, [rbx]; jmp 5; inc */
    "\x48\x89\xd8\xeb\xd9"                         /* 39: mov rax, rbx; jmp 5 */
    "\xeb\x7f\xff\xc0";                            /* 44: jmp, out of the method; inc */

// clang-format off
static const char RUNS[] = {
    0,  0, 1, 0, 40, 0,
    5,  0, 1, 0, 41, 0,
    5,  1, 1, 1, 25, 0, /* inlined in line 41 */
    13, 1, 1, 1, 26, 0,
    9,  1, 1, 1, 27, 0,
    7,  0, 1, 0, 42, 0,
    5,  0, 1, 0, 43, 0};
// clang-format on

/* The innermost frame and the depth, at each offset. */
struct found {
  struct position positions[CODE_SIZE];
  uint32_t depths[CODE_SIZE];
};

static vmscope_status read_spans(void *context, const struct record *record) {
  struct found *found = context;
  struct code_record code = code_record_open(record);
  uint32_t least = 0;
  for (struct code_span span; code_record_next_span(&code, &span); least = span.fixed.offset + 1) {
    assert_in_range(span.fixed.offset, least, CODE_SIZE - 1);
    struct position innermost;
    assert_true(code_span_next_frame(&span, &innermost));
    for (uint32_t at = span.fixed.offset; at < CODE_SIZE; at++) {
      found->positions[at] = innermost;
      found->depths[at] = span.fixed.depth;
    }
  }
  assert_false(code.tail.failed);
  return VMSCOPE_OK;
}

static struct found decode(const char *code, const char *runs) {
  const uint64_t functions[] = {CALLER, INLINED};
  struct code_writer writer = {0};
  code_writer_begin_evidence(&writer, HOTSPOT_DECODER,
                             (struct text){(const char *)functions, sizeof functions});
  buffer_add(&writer.evidence, runs, sizeof RUNS);
  code_writer_finish(&writer, (struct record_code){.id = 1, .address = 0x1000}, text_of("method"),
                     (struct text){code, CODE_SIZE});
  struct found found = {0};
  assert_int_equal(
      analysis_decode_spans((const struct record *)writer.records.data, read_spans, &found),
      VMSCOPE_OK);
  code_writer_free(&writer);
  return found;
}

static void assert_line(uint32_t offset, uint32_t end, uint64_t function, uint32_t line) {
  struct found found = decode(CODE, RUNS);
  for (; offset < end; offset++) {
    assert_int_equal(found.positions[offset].function, function);
    assert_int_equal(found.positions[offset].line, line);
    assert_int_equal(found.depths[offset], function == INLINED ? 2 : 1);
  }
}

static void copies_and_a_jump_count_for_where_they_lead(void **state) {
  (void)state;
  assert_line(10, 17, CALLER, 41);
  assert_line(17, 23, INLINED, 25);
}

static void several_jumps_in_a_row_are_each_followed_to_the_end(void **state) {
  (void)state;
  assert_line(23, 28, CALLER, 41);
  assert_line(28, 30, CALLER, 43);
  assert_line(30, 32, INLINED, 26);
}

static void a_bytecode_keeps_its_own_work_and_its_own_jump(void **state) {
  (void)state;
  assert_line(0, 5, CALLER, 40);
  assert_line(32, 39, INLINED, 27);
  assert_line(39, 44, CALLER, 42);
  assert_line(44, 48, CALLER, 43);
}

static void damaged_code_or_evidence_gives_sound_spans_or_none(void **state) {
  (void)state;
  uint64_t seed = 1;
  unsigned decoded = 0;
  for (int round = 0; round < 10000; round++) {
    char bytes[CODE_SIZE + sizeof RUNS];
    memcpy(bytes, CODE, CODE_SIZE);
    memcpy(bytes + CODE_SIZE, RUNS, sizeof RUNS);
    damage_bytes(&seed, bytes, sizeof bytes);
    decoded += decode(bytes, bytes + CODE_SIZE).depths[CODE_SIZE - 1] > 0;
  }
  assert_in_range(decoded, 5000, 9900);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(copies_and_a_jump_count_for_where_they_lead),
      cmocka_unit_test(several_jumps_in_a_row_are_each_followed_to_the_end),
      cmocka_unit_test(a_bytecode_keeps_its_own_work_and_its_own_jump),
      cmocka_unit_test(damaged_code_or_evidence_gives_sound_spans_or_none)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
