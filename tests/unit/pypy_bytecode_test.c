/* PyPy's tables of lines and its jumps, in the form that each version of Python has. */
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/pypy/bytecode.h"

#define BYTES(literal) ((struct text){literal, sizeof(literal) - 1})

static uint32_t line_at(enum line_format format, struct text table, uint32_t position) {
  struct line_reader reader = line_reader_begin(format, 10);
  for (size_t i = 0; i < table.size; i++)
    if (line_reader_take(&reader, (uint8_t)table.data[i]) && reader.run.end > position)
      return reader.run.line;
  return line_reader_rest(&reader).line;
}

/* The table is what encode_positions of PyPy 3.10 (7.3.12) makes of these lines, with wide and
 * missing columns, and with no line for the third instruction. */
static void python_3_10_has_a_line_for_each_instruction(void **state) {
  (void)state;
  struct text table = BYTES("\x01\x01\x06\x00\x02\x05\xc9\x00\x00\x02\x00\x87\x03\x80\x01\x02"
                            "\x97\x9c\x01\x00\x01\x01\x02\x00");
  const uint32_t lines[] = {10, 11, 11, 11, 400, 20000, 10, 0};
  for (uint32_t i = 0; i < sizeof lines / sizeof *lines; i++)
    assert_int_equal(line_at(LINES_BY_INSTRUCTION, table, i * INSTRUCTION_SIZE), lines[i]);
  assert_int_equal(line_at(LINES_BY_INSTRUCTION, BYTES(""), 0), 0);
  assert_int_equal(line_at(LINES_BY_INSTRUCTION, BYTES("\xff\xff\xff\xff\xff\xff\xff"), 0), 0);
}

static void python_3_9_has_steps_in_both_directions(void **state) {
  (void)state;
  struct text table = BYTES("\x00\x01\x04\x7f\x00\x7f\xff\x00\x03\x80");
  assert_int_equal(line_at(LINES_BY_STEPS, table, 2), 11);
  assert_int_equal(line_at(LINES_BY_STEPS, table, 4), 265);
  assert_int_equal(line_at(LINES_BY_STEPS, table, 260), 265);
  assert_int_equal(line_at(LINES_BY_STEPS, table, 262), 137);
}

static void a_jump_counts_in_bytes_or_in_instructions(void **state) {
  (void)state;
  for (uint32_t unit = 1; unit <= INSTRUCTION_SIZE; unit++) {
    struct instruction_set set = {{0, OPCODE_EXTENDS, OPCODE_JUMPS_TO, OPCODE_JUMPS_BY}, unit};
    struct text bytecode = BYTES("\x01\x01\x02\x04\x03\x06\x00");
    struct bytecode_instruction at = {0};
    assert_true(bytecode_next(&set, bytecode, &at));
    assert_true(bytecode_next(&set, bytecode, &at));
    assert_int_equal(at.target, 260 * unit);
    assert_true(bytecode_next(&set, bytecode, &at));
    assert_int_equal(at.target, 6 + 6 * unit);
    assert_false(bytecode_next(&set, bytecode, &at));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(python_3_10_has_a_line_for_each_instruction),
      cmocka_unit_test(python_3_9_has_steps_in_both_directions),
      cmocka_unit_test(a_jump_counts_in_bytes_or_in_instructions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
