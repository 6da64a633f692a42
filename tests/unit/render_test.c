/* The primitive `render`. */
#include "protocol/base/cells.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"
#include "tests/unit/unit.h"

static vmscope_rows *example(void) {
  static const struct column columns[] = {
      {"self_percent", "percent"}, {"self", "count"}, {"name", "text"}, {"key", "hidden"}};
  static const char *const names[] = {"parse", "a\n\033b", "\u6f22\u5b57 and a long tail to cut"};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Functions");
  rows_add_note(rows, "Some\twere lost.");
  for (int i = 0; i < 3; i++) {
    rows_add_double(rows, 50.0 / (1 << i));
    rows_add_integer(rows, 2000 >> i);
    rows_add_string(rows, names[i]);
    rows_add_string(rows, "source");
  }
  assert_int_equal(rows_finish(rows, &rows), VMSCOPE_OK);
  return rows;
}

static vmscope_rows *render(const char *options) {
  vmscope_rows *rows = example(), *result = NULL;
  assert_int_equal(analysis_render(rows, options, &result), VMSCOPE_OK);
  vmscope_rows_free(rows);
  return result;
}

static void assert_lines(const char *options, const char *expected) {
  vmscope_rows *lines = render(options);
  struct buffer text = {0};
  for (size_t i = 0; i < vmscope_rows_count(lines); i++)
    buffer_format(&text, "%s\n", cell_string(lines, i, "line"));
  assert_string_equal(buffer_string(&text), expected);
  buffer_free(&text);
  vmscope_rows_free(lines);
}

static void shows_the_rows_that_were_asked_for(void **state) {
  (void)state;
  assert_lines("limit=2", "Functions\n"
                          " self        samples  name\n"
                          "50.0%  ####    2,000  parse\n"
                          "25.0%  ##      1,000  a\\n\\x1bb\n"
                          "(and 1 more row)\n"
                          "Note: Some    were lost.\n");
  assert_lines("first=1&limit=1&numbered&unicode&title=0&notes=0&more=0",
               "#   self      samples  name\n"
               "2  25.0%  \u2588\u2588    1,000  a\\n\\x1bb\n");
  assert_lines("first=9223372036854775807&notes=0", "Functions\n(nothing)\n");
  assert_lines("layout=record&first=1&title=0&notes=0",
               "self     25.0%\nsamples  1,000\nname     a\\n\\x1bb\n");
}

static void keeps_to_the_width(void **state) {
  (void)state;
  struct buffer options = {0};
  for (size_t width = 20; width < 60; width++) {
    buffer_reset(&options);
    buffer_format(&options, "width=%zu&unicode=%zu", width, width % 2);
    vmscope_rows *lines = render(buffer_string(&options));
    for (size_t i = 0; i < vmscope_rows_count(lines); i++)
      assert_in_range(text_width(text_of(cell_string(lines, i, "line"))), 1, width);
    vmscope_rows_free(lines);
  }
  buffer_free(&options);
}

static void gives_cells_for_another_layout(void **state) {
  (void)state;
  vmscope_rows *cells = render("layout=cells&first=1&limit=1");
  assert_int_equal(vmscope_rows_count(cells), 2);
  assert_string_equal(cell_string(cells, 0, "self"), "samples");
  assert_string_equal(cell_string(cells, 1, "self_percent"), "25.0%");
  assert_string_equal(cell_string(cells, 1, "name"), "a\\n\\x1bb");
  assert_null(vmscope_rows_column_name(cells, 3));
  assert_string_equal(vmscope_rows_note(cells, 0), "Some    were lost.");
  vmscope_rows_free(cells);
}

static void names_a_wrong_argument(void **state) {
  (void)state;
  static const char *const wrong[][2] = {
      {"layout=pie", "pie"}, {"width=-1", "width"}, {"height=3", "height"}};
  vmscope_rows *rows = example(), *result = NULL;
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
    assert_int_equal(analysis_render(rows, wrong[i][0], &result), VMSCOPE_INVALID);
    assert_non_null(strstr(vmscope_error(), wrong[i][1]));
  }
  vmscope_rows_free(rows);
  vmscope_value no_rows[] = {{.type = VMSCOPE_ROWS}, {VMSCOPE_STRING, 0, {.data = ""}}};
  assert_int_equal(vmscope_call("render", no_rows, 2, NULL), VMSCOPE_INVALID);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shows_the_rows_that_were_asked_for), cmocka_unit_test(keeps_to_the_width),
      cmocka_unit_test(gives_cells_for_another_layout), cmocka_unit_test(names_a_wrong_argument)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
