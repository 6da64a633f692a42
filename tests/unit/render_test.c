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

/* A chain of 30 calls. */
static vmscope_rows *tree(void) {
  static const struct column columns[] = {
      {"total_percent", "percent"}, {"name", "text"}, {"depth", "hidden"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  for (int depth = 0; depth < 30; depth++) {
    rows_add_double(rows, 8.0 / (1 + depth * depth));
    rows_add_format(rows, "call%d", depth);
    rows_add_integer(rows, depth);
  }
  assert_int_equal(rows_finish(rows, &rows), VMSCOPE_OK);
  return rows;
}

static vmscope_rows *one_cell(const char *name, const char *text) {
  vmscope_rows *rows = rows_create(&(struct column){name, "text"}, 1);
  rows_add_string(rows, text);
  assert_int_equal(rows_finish(rows, &rows), VMSCOPE_OK);
  return rows;
}

/* Frees `rows`. */
static vmscope_rows *render_rows(vmscope_rows *rows, const char *options) {
  vmscope_rows *result = NULL;
  assert_int_equal(analysis_render(rows, options, &result), VMSCOPE_OK);
  vmscope_rows_free(rows);
  return result;
}

static vmscope_rows *render(const char *options) { return render_rows(example(), options); }

static void assert_rendered(vmscope_rows *rows, const char *options, const char *expected) {
  vmscope_rows *lines = render_rows(rows, options);
  struct buffer text = {0};
  for (size_t i = 0; i < vmscope_rows_count(lines); i++)
    buffer_format(&text, "%s\n", cell_string(lines, i, "line"));
  assert_string_equal(buffer_string(&text), expected);
  buffer_free(&text);
  vmscope_rows_free(lines);
}

static void assert_lines(const char *options, const char *expected) {
  assert_rendered(example(), options, expected);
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
  assert_lines("first=1&limit=1&title=0&notes=0&more_text=(see --all)",
               " self      samples  name\n"
               "25.0%  ##    1,000  a\\n\\x1bb\n"
               "(see --all)\n");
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

static void a_cut_place_keeps_its_line_number(void **state) {
  (void)state;
  assert_rendered(one_cell("name", "orchard.lua:125-146"), "width=14", "name\norch..:125-146\n");
  assert_rendered(one_cell("name", "trace 136 a.lua:12"), "width=14", "name\ntrace 136 a...\n");
  assert_rendered(one_cell("where", "orchard.lua:125"), "width=14", "where\norchard...:125\n");
  assert_rendered(one_cell("where", "old/orchard.lua:12"), "width=14", "where\n..chard.lua:12\n");
}

static void a_deep_tree_keeps_its_names_in_sight(void **state) {
  (void)state;
  assert_rendered(tree(), "width=30&first=29", "total  name\n<0.1%            [29] call29\n");
}

static void a_record_keeps_to_a_narrow_width(void **state) {
  (void)state;
  assert_rendered(one_cell("a_long_heading", "one two three four five"), "layout=record&width=20",
                  "a long heading\none two three four\nfive\n");
}

static void a_small_number_is_not_shown_as_zero(void **state) {
  (void)state;
  vmscope_rows *rows = rows_create(&(struct column){"\u6f22\u5b57\u6f22", "number"}, 1);
  rows_add_double(rows, 0.004);
  assert_int_equal(rows_finish(rows, &rows), VMSCOPE_OK);
  assert_rendered(rows, "", "\u6f22\u5b57\u6f22\n 0.004\n");
}

static void a_screen_has_one_line_for_each_row(void **state) {
  (void)state;
  /* The columns and the bar's scale are those of all the rows, and the tree has moved left. */
  assert_rendered(tree(), "layout=screen&first=20&limit=2",
                  "total            name\n<0.1%  .         call20\n<0.1%  .          call21\n");
  vmscope_rows *lines = render("layout=screen&width=30&first=1");
  assert_int_equal(vmscope_rows_count(lines), 3);
  assert_string_equal(cell_string(lines, 1, "line"), "25.0%  ####      a\\n\\x1bb");
  assert_null(cell_string(lines, 1, "cut"));
  assert_string_equal(cell_string(lines, 2, "cut"), "\u6f22\u5b57 and a long tail to cut");
  vmscope_rows_free(lines);
}

static void single_lines_come_with_their_width(void **state) {
  (void)state;
  vmscope_rows *lines =
      render_rows(one_cell("text", "\u6f22\u5b57\u6f22"), "layout=lines&width=4&unicode");
  assert_string_equal(cell_string(lines, 0, "line"), "\u6f22\u2026");
  assert_int_equal(cell_number(lines, 0, "width"), 3);
  vmscope_rows_free(lines);
  assert_rendered(one_cell("text", "\u00e9\U0001f34e\033"), "layout=lines&ascii",
                  "\\u00e9\\U0001f34e\\x1b\n");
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
  const struct CMUnitTest tests[] = {cmocka_unit_test(shows_the_rows_that_were_asked_for),
                                     cmocka_unit_test(keeps_to_the_width),
                                     cmocka_unit_test(gives_cells_for_another_layout),
                                     cmocka_unit_test(a_cut_place_keeps_its_line_number),
                                     cmocka_unit_test(a_deep_tree_keeps_its_names_in_sight),
                                     cmocka_unit_test(a_record_keeps_to_a_narrow_width),
                                     cmocka_unit_test(a_small_number_is_not_shown_as_zero),
                                     cmocka_unit_test(a_screen_has_one_line_for_each_row),
                                     cmocka_unit_test(single_lines_come_with_their_width),
                                     cmocka_unit_test(names_a_wrong_argument)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
