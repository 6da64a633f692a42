/* The overview and opening rows, on the profile that view_example.h describes. */
#include "protocol/base/cells.h"
#include "tests/unit/view_example.h"

static const char *overview(const char *filters, const char *options, const char *column) {
  vmscope_rows *rows;
  assert_int_equal(analysis_overview(example, filters, options, &rows), VMSCOPE_OK);
  return rows_as_text(rows, column);
}

TEST(the_overview_has_a_summary_three_tables_and_each_note_once) {
  const char *text = overview("thread=main", "", "line");
  assert_ptr_equal(strstr(text, "75 samples at 1,000 Hz of CPU time||Categories [thread"), text);
  assert_contains(text, "||Functions [thread main]|");
  assert_contains(text, "||Code [thread main]|");
  const char *note = strstr(text, "||Note: The filters leave");
  assert_non_null(note);
  assert_null(strstr(note + 10, "The filters leave"));
  assert_ptr_equal(strstr(text, "Note:"), note + 2);
  assert_memory_equal(overview("", "title=0", "line"), "Categories|", 11);
}

TEST(the_overview_shows_rows_without_self_time_only_under_a_limit) {
  assert_string_equal(overview("category=gc", "layout=parts", "key"),
                      "categories?category=gc&limit=1|functions?category=gc&limit=1"
                      "|code?category=gc&limit=1");
  assert_contains(overview("category=gc&limit=5", "layout=parts", "key"),
                  "functions?category=gc&limit=5&limit=2|");
  assert_null(strstr(overview("limit=0", "", "line"), "Categories"));
  assert_null(strstr(overview("from=1000", "", "line"), "Categories"));
}

TEST(the_overview_refuses_wrong_filters_and_options) {
  vmscope_rows *rows;
  assert_int_equal(analysis_overview(example, "thread=nobody", "", &rows), VMSCOPE_NOT_FOUND);
  assert_int_equal(analysis_overview(example, "limit=-1", "", &rows), VMSCOPE_INVALID);
  assert_int_equal(analysis_overview(example, "", "layout=cells", &rows), VMSCOPE_INVALID);
  assert_int_equal(analysis_overview(example, "", "wide=1", &rows), VMSCOPE_INVALID);
  assert_int_equal(analysis_overview(example + 1000, "", "", &rows), VMSCOPE_NOT_FOUND);
}

/* The query that opens the row of this name, or why there is none. */
static const char *opening(const char *view, const char *name, const char *how) {
  vmscope_rows *rows, *answer;
  assert_int_equal(analysis_view(example, view, &rows), VMSCOPE_OK);
  size_t row = 0;
  while (row < vmscope_rows_count(rows) && !cell_is(rows, row, "name", name)) row++;
  vmscope_status status = analysis_row_query(example, rows, (int64_t)row, how, &answer);
  vmscope_rows_free(rows);
  return status ? vmscope_error() : rows_as_text(answer, "query");
}

TEST(a_row_opens_in_each_way) {
  static const char *const cases[][4] = {
      {"categories", "jit", "open", "code?category=jit"},
      {"categories", "jit", "instructions", "instructions?code=1&category=jit"},
      {"categories", "jit", "histogram", "histogram?code=1&category=jit"},
      {"functions", "inner", "instructions", "instructions?at=7&code=1"},
      {"functions", "inner", "mixed?fold=1", "mixed?at=7&code=1&fold=1"},
      {"callers?function=inner", "outer", "histogram", "histogram?code=1"},
      {"categories", "jit", "callers",
       "'jit' has no callers; it has open, source, instructions, mixed, histogram"},
      {"callers?function=outer", "main", "instructions",
       "'main' has no instructions; it has open, callers, callees, source"},
      {"functions", "(cut)", "open", "'(cut)' does not open any further"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    assert_string_equal(opening(cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
  assert_contains(opening("functions", "example_loop", "histogram"), "histogram?code=");
  assert_contains(opening("functions", "inner", "sideways"), "not by 'sideways'");
  assert_contains(opening("functions", "nobody", "open"), "there is no row");
}

TEST(filters_carry_through_and_choose_the_hottest) {
  assert_string_equal(opening("categories?thread=main", "jit", "mixed?to=9&fold=1"),
                      "mixed?code=1&category=jit&thread=main&to=9&fold=1");
  assert_string_equal(opening("categories", "jit", "instructions?name=trace 120&limit=3"),
                      "instructions?code=2&category=jit&name=trace%20120&limit=3");
  assert_contains(opening("categories", "jit", "source?thread=nobody"), "no thread 'nobody'");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EXAMPLE(the_overview_has_a_summary_three_tables_and_each_note_once),
      ON_EXAMPLE(the_overview_shows_rows_without_self_time_only_under_a_limit),
      ON_EXAMPLE(the_overview_refuses_wrong_filters_and_options),
      ON_EXAMPLE(a_row_opens_in_each_way),
      ON_EXAMPLE(filters_carry_through_and_choose_the_hottest)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
