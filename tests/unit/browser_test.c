/* The overview, opening rows and the prompt, on the profile that view_example.h describes. */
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
  vmscope_rows *rows, *found;
  assert_int_equal(analysis_view(example, view, &rows), VMSCOPE_OK);
  size_t row = 0;
  while (row < vmscope_rows_count(rows) && !cell_is(rows, row, "name", name)) row++;
  vmscope_status status = analysis_row_query(example, rows, (int64_t)row, how, &found);
  vmscope_rows_free(rows);
  return status ? vmscope_error() : rows_as_text(found, "query");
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

static vmscope_rows *answer;

static const char *begin(const char *filters, const char *query) {
  assert_int_equal(analysis_browse(example, filters, query, "height=11", &answer), VMSCOPE_OK);
  return cell_string(answer, 0, "text");
}

/* What the prompt prints for a line. A page has five rows. */
static const char *type(const char *line) {
  vmscope_rows *before = answer;
  const char *state = cell_string(before, 0, "state");
  assert_int_equal(analysis_browse_step(example, state, line, "height=11", &answer), VMSCOPE_OK);
  vmscope_rows_free(before);
  return cell_string(answer, 0, "text");
}

static void end(void) {
  assert_string_equal(cell_string(answer, 0, "prompt"), "(vmscope) ");
  assert_string_equal(type(" Quit\r\n"), "");
  assert_null(cell_string(answer, 0, "prompt"));
  vmscope_rows_free(answer);
}

TEST(the_prompt_goes_down_and_back) {
  static const char *const walk[][2] = {{"back", "Functions\n"},
                                        {"callees outer", "Callees of outer"},
                                        {"row 1", "inner\n"},
                                        {"source 1", "return x % 7"},
                                        {"b", "Callees of outer"},
                                        {"instructions 1", "inc rax"},
                                        {"up", "\n3 "},
                                        {"up", "\n1 "},
                                        {"", "\n 6 "},
                                        {"hot", "inc rax"},
                                        {"categories", "Categories\n"},
                                        {"1 thread=main", "Code [thread main, category jit]"},
                                        {"back", "Categories\n"},
                                        {"back", "inc rax"},
                                        {"mixed", "trace 12 "},
                                        {"instructions name='trace 120'", "trace 120 "},
                                        {"instructions trace 120", "trace 120 "},
                                        {"regions?code=trace 12", "prolog"},
                                        {"threads fib", "[name fib]"},
                                        {"views", "inverted-tree"},
                                        {"?", "save PATH"}};
  assert_contains(begin("", ""), "or help.\n");
  assert_contains(cell_string(answer, 0, "words"), " filter views help quit info categories ");
  for (size_t i = 0; i < sizeof walk / sizeof *walk; i++)
    assert_contains(type(walk[i][0]), walk[i][1]);
  assert_string_equal(type(""), "");
  end();
  assert_contains(begin("", "stack_at?address=0x10007"), "inner");
  assert_contains(type("1"), "return x % 7");
  end();
}

TEST(the_prompt_keeps_the_profiles_filters_under_those_that_are_typed) {
  assert_contains(begin("thread=main", ""), "Functions [thread main]");
  assert_contains(type("filter label=route=/a label=user=u"),
                  "Functions [thread main, label route=/a, label user=u]");
  assert_contains(type("filter thread=nobody"), "no thread 'nobody'");
  assert_contains(type("lines"), "label user=u]");
  assert_contains(type("1"), "label user=u]");
  assert_contains(type("filter"), "Functions [thread main]");
  end();
}

TEST(a_mistake_at_the_prompt_changes_nothing) {
  static const char *const mistakes[][2] = {{"9999", "no row 9999"},
                                            {"0", "no row 0"},
                                            {"row", "no row"},
                                            {"callers 1", "'jit' has no callers"},
                                            {"nonsense", "try help"},
                                            {"source '", "quotation"},
                                            {"filter x", "KEY=VALUE"},
                                            {"lines self=1", "unknown option 'self'"},
                                            {"save", "needs a path"},
                                            {"save /nowhere/a b", "/nowhere/a b"},
                                            {"source \033[2J", "\\x1b[2J"}};
  begin("", "categories");
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
    assert_contains(type(mistakes[i][0]), mistakes[i][1]);
  assert_contains(type("up"), "Categories\n");
  end();
  vmscope_rows *rows;
  assert_int_equal(analysis_browse(example, "", "nonsense", "", &rows), VMSCOPE_NOT_FOUND);
  assert_int_equal(analysis_browse(example, "", "", "limit=3", &rows), VMSCOPE_INVALID);
  assert_int_equal(analysis_browse_step(example, "", "1", "", &rows), VMSCOPE_INVALID);
  assert_int_equal(analysis_browse_step(example, "\n\n0\n", "1", "", &rows), VMSCOPE_INVALID);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EXAMPLE(the_overview_has_a_summary_three_tables_and_each_note_once),
      ON_EXAMPLE(the_overview_shows_rows_without_self_time_only_under_a_limit),
      ON_EXAMPLE(the_overview_refuses_wrong_filters_and_options),
      ON_EXAMPLE(a_row_opens_in_each_way),
      ON_EXAMPLE(filters_carry_through_and_choose_the_hottest),
      ON_EXAMPLE(the_prompt_goes_down_and_back),
      ON_EXAMPLE(the_prompt_keeps_the_profiles_filters_under_those_that_are_typed),
      ON_EXAMPLE(a_mistake_at_the_prompt_changes_nothing)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
