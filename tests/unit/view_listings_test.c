/* The listings of source and machine code, on the profile that view_example.h describes. */
#include "tests/unit/view_example.h"

TEST(instructions_have_regions_labels_names_and_source) {
  assert_view("instructions?code=trace 12", "kind self text",
              "region 2 prolog|source - work.lua:5  for i = 1, n do"
              "|instruction 2 push rbp  ; several ways in|instruction 0 mov rbp, rsp"
              "|region 50 loop|label - L1:|source - inner, inlined at work.lua:6"
              "|source - work.lua:2  return x % 7|instruction 0 div rcx|instruction 30 inc rax"
              "|source - work.lua:5-7  in outer|instruction 20 inc rcx"
              "|instruction 0 call trace 120 work.lua:7|instruction 0 jnz L1"
              "|region 0 exit|source - work.lua:5-7  in outer|instruction 0 ret");
  assert_contains(view_words("instructions?code=1"), "52.0% of the time, 52 samples");
  assert_contains(view_words("instructions?code=1"), "--exact-lines");
}

TEST(an_instruction_carries_what_programs_need) {
  assert_contains(view_as_text("instructions?code=1",
                               "code offset bytes self_percent file line last_line focus"),
                  "|trace 12 work.lua:5 7 48ffc0 57.69 /app/work.lua 2 2 1|");
  assert_contains(view_as_text("instructions?code=1&at=14", "focus offset"), "|1 13|");
  assert_string_equal(view_key("instructions?code=1&category=jit&thread=700", 12, "key"),
                      "instructions?code=2&at=0&thread=700");
}

TEST(data_does_not_throw_the_decoder_out_of_step) {
  assert_contains(view_as_text("instructions?code=trace 120", "text"),
                  "|jmp L1|db 0xb8|L1:|inc rax|nop|");
}

TEST(regions_are_derived_where_the_host_gave_none) {
  assert_view("regions?code=example_loop", "name instruction_count self",
              "prolog 3 3|body 1 0|loop 1 0|inner loop 2 0|loop 3 0|body 2 0|epilog 3 0|body 21 0");
  assert_view("regions?code=trace 12", "name offset size self",
              "prolog 0 4 2|loop 4 16 50|exit 20 1 0");
  assert_contains(view_as_text("instructions?code=example_loop", "text"),
                  "|call example_allocate|");
}

TEST(cold_stretches_fold_only_on_request) {
  assert_null(strstr(view_as_text("instructions?code=example_loop", "kind"), "gap"));
  assert_contains(view_as_text("instructions?code=example_loop&fold=1", "kind text"),
                  "|gap ... 27 instructions without samples");
}

TEST(mixed_puts_bytecode_and_ir_before_their_instructions) {
  assert_contains(view_as_text("mixed?code=trace 12", "kind text"),
                  "|source work.lua:2  return x % 7|bytecode   bc  MODVN|ir   ir  MOD|ir   ir  ADD"
                  "|instruction div rcx|instruction inc rax|source work.lua:5-7  in outer"
                  "|source gone.lua:31  in hidden|");
}

TEST(source_shows_a_range_once_and_marks_its_lines) {
  assert_view("source?function=outer", "line last_line self total text",
              "4 4 0 0   local function outer(n)|5 7 20 20 + somewhere in lines 5-7:"
              "|5 5 2 2 |  for i = 1, n do|6 6 0 30 |   inner(i)|7 7 23 23 |   rep(i)"
              "|8 8 0 0    end|9 9 0 0   end");
  assert_contains(view_words("source?function=outer"), "--exact-lines");
  assert_view("source?function=inner", "self_percent text",
              "0 local function inner(x)|100     return x % 7|0 end");
}

TEST(a_line_in_a_range_opens_as_the_range_does) {
  const char *query = "source?function=outer&from=0.031&to=0.04";
  assert_view(query, "line self", "4 0|5 9|5 0|6 0|7 0|8 0|9 0");
  assert_contains(view_key(query, 4, "key"), "line=5&last_line=7");
  assert_string_equal(view_key(query, 5, "key"), "-");
}

TEST(a_title_names_the_file_at_most_once) {
  assert_contains(view_words("source?function=outer"), "outer in /app/work.lua: ");
  assert_contains(view_words("source?function=string.rep"), "string.rep: ");
  assert_contains(view_words("source?function=gone.lua:12"), "function at gone.lua:12: ");
}

TEST(missing_source_is_said_and_lines_keep_their_numbers) {
  assert_view("source?function=gone.lua:12", "line self", "14 3");
  assert_contains(view_words("source?function=gone.lua:12"), "/lib/gone.lua is not in the profile");
  assert_contains(view_words("source?function=hidden"), "Up to 20.0%");
}

TEST(an_address_gives_its_guest_stack) {
  vmscope_rows *rows;
  assert_int_equal(analysis_stack_at(example, TRACE_12 + 8, &rows), VMSCOPE_OK);
  assert_string_equal(rows_as_text(rows, "name line offset"), "inner 2 8|outer 6 8");
  assert_int_equal(analysis_stack_at(example, TRACE_12 + 21, &rows), VMSCOPE_NOT_FOUND);
  assert_contains(vmscope_error(), "0x10015");
}

TEST(patched_code_is_shown_as_it_was_at_the_time) {
  struct story story = {0};
  story_begin(&story, 1, "patcher");
  story_add_code(&story, &(struct story_code){1, 0, TRACE_12, "stub", .bytes = {"\x90", 1}});
  STORY_SAMPLES(&story, 10, {TRACE_12, 0, FRAME_ADDRESS, 0});
  STORY_ADD(&story, RECORD_CODE_CHANGE, record_code_update, (.id = 1), "\xc3", NULL);
  STORY_SAMPLES(&story, 5, {TRACE_12, 0, FRAME_ADDRESS, 0});
  example_replace(&story);
  assert_view("instructions?code=stub", "self text", "15 epilog|15 ret  ; several ways in");
  assert_contains(view_words("instructions?code=stub"), "patched 1 time;");
  assert_view("instructions?code=stub&to=0.005", "self text", "4 body|4 nop  ; several ways in");
  assert_contains(view_words("instructions?code=stub&to=0.005"), "patched after");
}

TEST(an_indirect_call_leads_to_where_it_was_seen_to_go) {
  static const char *const names[] = {"caller", "seldom", "often"};
  struct story story = {0};
  story_begin(&story, 1, "indirect");
  for (uint64_t i = 0; i < 3; i++)
    story_add_code(&story, &(struct story_code){i + 1, 0, TRACE_12 + i * 16, names[i],
                                                .bytes = {"\xff\xd0\xc3", 3}});
  const struct frame back = {TRACE_12 + 2, 0, FRAME_ADDRESS, FRAME_RETURN};
  STORY_SAMPLES(&story, 2, {TRACE_12 + 16, 0, FRAME_ADDRESS, 0}, back);
  STORY_SAMPLES(&story, 3, {TRACE_12 + 32, 0, FRAME_ADDRESS, 0}, back);
  example_replace(&story);
  assert_contains(view_as_text("instructions?code=caller", "in_calls text key"),
                  "|5 call rax  ; mostly often instructions?code=3&at=0|");
}

TEST(exact_lines_are_not_advised_when_they_were_on) {
  static const struct story_span span = {0, .stack = {{1, 2, 3}}};
  struct story story = {0};
  story_begin(&story, 1, "exact");
  STORY_ADD(&story, RECORD_PROPERTY, record, (0), "coarse_code", "yes", NULL);
  STORY_ADD(&story, RECORD_PROPERTY, record, (0), "exact_lines", "1", NULL);
  STORY_ADD(&story, RECORD_FUNCTION, record_function, (.id = 1), "work", "work.lua", NULL);
  story_add_code(&story, &(struct story_code){
                             1, 0, TRACE_12, "stub", {"\x90", 1}, .spans = &span, .span_count = 1});
  STORY_SAMPLES(&story, 1, {TRACE_12, 0, FRAME_ADDRESS, 0});
  example_replace(&story);
  assert_view("info", "exact_lines", "1");
  assert_contains(view_words("lines"), "only a range of lines");
  assert_null(strstr(view_words("lines"), "--exact-lines"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EXAMPLE(instructions_have_regions_labels_names_and_source),
      ON_EXAMPLE(an_instruction_carries_what_programs_need),
      ON_EXAMPLE(data_does_not_throw_the_decoder_out_of_step),
      ON_EXAMPLE(regions_are_derived_where_the_host_gave_none),
      ON_EXAMPLE(cold_stretches_fold_only_on_request),
      ON_EXAMPLE(mixed_puts_bytecode_and_ir_before_their_instructions),
      ON_EXAMPLE(source_shows_a_range_once_and_marks_its_lines),
      ON_EXAMPLE(a_line_in_a_range_opens_as_the_range_does),
      ON_EXAMPLE(a_title_names_the_file_at_most_once),
      ON_EXAMPLE(missing_source_is_said_and_lines_keep_their_numbers),
      ON_EXAMPLE(an_address_gives_its_guest_stack),
      ON_EXAMPLE(patched_code_is_shown_as_it_was_at_the_time),
      ON_EXAMPLE(an_indirect_call_leads_to_where_it_was_seen_to_go),
      ON_EXAMPLE(exact_lines_are_not_advised_when_they_were_on),
  };
  return cmocka_run_group_tests_name("view listings", tests, NULL, NULL);
}
