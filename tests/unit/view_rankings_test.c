/* The rankings, trees and filters, on the profile that view_example.h describes. */
#include "tests/unit/view_example.h"

TEST(shares_come_from_weights_and_counts_from_samples) {
  assert_view("categories", "name self_percent self",
              "jit 60 60|interpreter 20 10|runtime 11 11|gc 5 5|native 3 3|unknown 1 1");
}

TEST(threads_of_one_name_stay_apart) {
  assert_view("threads", "name tid self_percent category",
              "main 700 75 jit|worker 701 20 interpreter|worker 702 5 native");
  assert_view(view_key("threads", 1, "key"), "name total", "fib 10|main 10");
  assert_view("processes", "pid self total_percent", "700 90 100");
}

TEST(a_sample_counts_for_each_of_its_labels) {
  assert_view("labels", "name self_percent", "(no label) 85|route=/a 15|user=u 5");
  assert_view("categories?label=route=/a", "name self", "runtime 10|gc 5");
  assert_view("categories?label=route=/a&label=user=u", "name self", "gc 5");
}

TEST(code_and_libraries_charge_the_first_frame) {
  assert_view(
      "code", "name self_percent category",
      "trace 12 work.lua:5 52 jit|example_handler 26 interpreter|example_allocate 10 runtime"
      "|trace 120 work.lua:7 8 jit|example_loop 3 native|(unknown) 1 unknown");
  assert_view("libraries", "name self_percent",
              "(generated code) 60|view_rankings_test 39|(unknown) 1");
  assert_view(view_key("libraries", 0, "key"), "self file line where",
              "52 /app/work.lua 5 outer|8 /app/work.lua 7 outer");
  assert_view("code?library=rankings", "self", "16|10|3");
}

TEST(functions_skip_machinery_and_count_recursion_once) {
  assert_view("functions", "name self_percent total_percent total category",
              "outer 35 75 75 jit|inner 30 30 30 jit|fib 20 20 10 interpreter"
              "|string.rep 10 10 10 runtime|example_loop 3 3 3 native|(unknown) 1 1 1 unknown"
              "|example_handler 1 1 1 runtime|main 0 95 85 jit|function at gone.lua:12 0 3 3 native"
              "|(cut) 0 3 3 native|hidden 0 0 0 -");
  assert_view("functions?order=total&limit=2", "name file line",
              "main /app/work.lua -|outer /app/work.lua 4");
}

TEST(time_that_may_be_an_inlined_functions_is_bounded) {
  assert_view("functions?category=jit", "name total up_to_percent",
              "outer 60 -|inner 30 -|main 60 -|hidden 0 33.33");
  assert_contains(view_words("functions"), "up to 20.0% more may belong to hidden");
  assert_null(strstr(view_words("functions?thread=worker"), "--exact-lines"));
}

TEST(calls_count_once_under_recursion) {
  assert_view("callers?function=fib", "name self total", "fib 10 10|main 0 10");
  assert_view("callees?function=main", "name self_percent total_percent", "outer 35 75|fib 0 20");
  assert_view("callees?function=outer", "name total", "inner 30|string.rep 10");
  assert_view("callers?function=gone.lua:12", "name total", "(cut) 3");
}

TEST(trees_are_depth_first_and_pruned) {
  assert_view("tree?min=5", "depth name self_percent total_percent",
              "0 main 0 95|1 outer 35 75|2 inner 30 30|2 string.rep 10 10"
              "|1 fib 20 20");
  assert_contains(view_words("tree?min=5"), "below 5%");
  assert_view("inverted-tree?min=15", "depth name self_percent",
              "0 outer 35|1 main 35|0 inner 30|1 outer 30|2 main 30|0 fib 20|1 main 20");
}

TEST(a_built_in_is_charged_to_the_calling_line) {
  assert_view("lines", "name self_percent total_percent function text",
              "work.lua:2 30 30 inner return x % 7|work.lua:7 23 23 outer rep(i)"
              "|work.lua:5-7 20 20 outer -|work.lua:11 20 20 fib return fib(n)"
              "|gone.lua:14 3 3 function at gone.lua:12 -"
              "|work.lua:5 2 2 outer for i = 1, n do|(no line) 1 1 - -"
              "|(no line) 1 1 example_handler -|work.lua:13 0 95 main outer(fib(9))"
              "|work.lua:6 0 30 outer inner(i)");
  assert_contains(view_words("lines"), "--exact-lines");
  assert_contains(view_words("lines"), "/lib/gone.lua is not in the profile");
  assert_view("lines?function=fib", "line self", "11 10");
}

TEST(a_line_opens_the_code_that_ran_for_it) {
  assert_view(view_key("lines", 1, "key"), "name self",
              "example_allocate 10|trace 120 work.lua:7 8|example_handler 5");
  assert_view("code-at?function=outer&line=6", "name self", "trace 12 work.lua:5 20");
  assert_view(view_key("functions", 3, "key"), "name self", "example_allocate 10");
}

TEST(allocating_and_collecting_are_told_apart) {
  assert_view("allocations", "name self_percent allocating_percent collecting_percent",
              "work.lua:7 15 10 5");
}

TEST(a_family_adds_up_its_branches) {
  assert_view("family", "depth name self total",
              "0 trace 12 work.lua:5 52 60|1 trace 120 work.lua:7 8 8");
  assert_view("family?code=trace 120", "depth total focus", "0 60 -|1 8 1|2 0 -");
}

TEST(prologs_come_from_the_host_or_the_instructions) {
  assert_view("prologs", "name self of_code_percent",
              "example_loop 3 100|trace 12 work.lua:5 2 3.846");
}

TEST(aborts_are_grouped_and_say_how_it_ended) {
  assert_view("aborts", "name stopped reason count self_percent blacklisted compiled",
              "work.lua:10 work.lua:7 NYI 3 20 1 0|work.lua:5 work.lua:7 leaving loop 1 0 0 1");
  assert_view("events?from=0.05", "name", "abort|abort|abort|blacklist|flush");
  assert_view("mappings", "process name loaded unloaded", "700 view_rankings_test 0 -");
}

TEST(a_name_selects_code) {
  assert_view("match", "name", "trace 12 work.lua:5");
  assert_view("match?thread=worker", "name", "example_handler");
  assert_view("match?text=trace 12", "name", "trace 12 work.lua:5");
  assert_view("match?text=outer", "name", "trace 12 work.lua:5");
  assert_view("match?text=inner", "name", "trace 12 work.lua:5");
  assert_view("match?text=string.rep", "name", "example_allocate");
  assert_view("match?text=_loop", "name", "example_loop");
  assert_view("match?text=cold", "name self", "trace 121 (cold) 0");
  assert_view("match?text=#2", "name", "trace 120 work.lua:7");
  assert_contains(view_error("match?text=trace", VMSCOPE_AMBIGUOUS),
                  ": #1 trace 12 work.lua:5 (52.0%), #2 trace 120 work.lua:7 (8.0%)");
  assert_null(strstr(vmscope_error(), "cold"));
  assert_contains(view_error("match?text=nothing", VMSCOPE_NOT_FOUND), "'nothing'");
}

TEST(a_place_selects_the_innermost_function) {
  assert_view("lines?function=work.lua:11", "line", "11");
  assert_view("callers?function=/app/work.lua:5-7", "name", "main");
  assert_view("callees?function=work.lua:13", "name", "outer|fib");
  assert_view("match?text=work.lua:2", "name", "trace 12 work.lua:5");
  assert_view("match?text=work.lua:7", "name", "trace 120 work.lua:7");
  assert_view("match?text=work.lua:11", "name", "example_handler");
  assert_contains(view_error("source?function=work.lua:14", VMSCOPE_NOT_FOUND), "work.lua:14");
}

TEST(code_that_stands_in_for_a_function_says_so) {
  assert_contains(view_words("match?text=fib"), "fib has no sampled generated code");
  assert_contains(view_words("instructions?code=fib"), "--source), and the aborts view");
  assert_string_equal(view_words("match?text=outer"), "Matching code");
  assert_string_equal(view_words("match?text=example_handler"), "Matching code");
}

static void replace_with_waiting(uint64_t elapsed, uint64_t cost) {
  struct story story = {0};
  story_begin(&story, 1, "waiting");
  STORY_SAMPLES(&story, 1, {0x42, 0, FRAME_ADDRESS, 0});
  story.totals.elapsed = elapsed;
  story.totals.cost = cost;
  story_add_totals(&story);
  example_replace(&story);
}

TEST(cost_is_a_share_of_the_run_and_noted_when_high) {
  const char *words = "Categories\nThese shares rest on only 1 sample, too few to trust. A longer "
                      "run or a higher rate gives more.";
  replace_with_waiting(2 * SECOND, 80 * MILLISECOND);
  assert_view("info", "cost_percent", "4");
  assert_string_equal(view_words("categories"), words);
  replace_with_waiting(2 * SECOND, 120 * MILLISECOND);
  assert_contains(view_words("categories"),
                  "0.12 s of CPU time inside the program, 6.0% of the run");
  replace_with_waiting(SECOND / 2, 120 * MILLISECOND);
  assert_string_equal(view_words("categories"), words);
}

TEST(filters_narrow_and_keys_carry_them) {
  assert_view("categories?thread=worker", "name self_percent",
              "interpreter 80|native 12|runtime 4|unknown 4");
  assert_view("categories?thread=701&process=700", "name self", "interpreter 10");
  assert_view("categories?name=outer", "name self", "jit 60|runtime 10|gc 5");
  assert_view("categories?name=trace 120", "name self", "jit 8");
  assert_view("categories?from=0.051&to=0.063", "name self", "jit 10|runtime 2");
  assert_view(view_key("categories?from=0.051&to=0.063", 0, "key"), "self", "8|2");
  assert_contains(view_words("code?category=gc"), "[category gc]\nThe filters leave 5.0%");
  assert_contains(view_words("code?category=system"), "none of the profile's samples passes");
}

TEST(a_mistake_is_answered_with_the_choices) {
  assert_contains(view_error("function", VMSCOPE_NOT_FOUND), "categories, libraries");
  assert_contains(view_error("code?colour=red", VMSCOPE_INVALID), "library group thread process");
  assert_contains(view_error("code?category=fast", VMSCOPE_INVALID), "jit, interpreter");
  assert_contains(view_error("code?thread=9", VMSCOPE_NOT_FOUND), "700 (main), 701 (worker)");
  assert_contains(view_error("code?label=route=/b", VMSCOPE_NOT_FOUND), "route=/a, user=u");
  assert_contains(view_error("code?library=libz", VMSCOPE_NOT_FOUND), "view_rankings_test");
  assert_contains(view_error("code?from=2&to=1", VMSCOPE_INVALID), "after");
  assert_contains(view_error("code?name=zebra", VMSCOPE_NOT_FOUND), "zebra");
  assert_contains(view_error("functions?order=name", VMSCOPE_INVALID), "self or total");
  assert_contains(view_error("callers", VMSCOPE_INVALID), "needs function=");
  assert_contains(view_error("callers?function=999", VMSCOPE_NOT_FOUND), "999");
  assert_contains(view_error("callers?function=er", VMSCOPE_AMBIGUOUS), "outer at work.lua:4");
}

TEST(the_histogram_zooms_down_to_an_instruction) {
  assert_view("histogram?code=trace 12&buckets=3", "self cumulative_percent",
              "2 3.846|50 100|0 100");
  assert_view("histogram?code=trace 12&buckets=3", "focus", "-|1|-");
  assert_view(view_key("histogram?code=trace 12&buckets=3", 1, "key"), "start self",
              "65543 30|65544 0|65545 0|65546 20");
  assert_view("histogram?start=0x10000&end=0x12000&buckets=2", "name self",
              "trace 12 work.lua:5 52|trace 120 work.lua:7 8");
  assert_string_equal(view_key("histogram?start=0x11000&end=0x12000", 0, "key"),
                      "instructions?at=3&code=2");
}

TEST(the_timeline_and_the_samples_keep_time) {
  assert_view("timeline?from=0&to=0.1&buckets=2", "to self jit interpreter compiles flushes aborts",
              "0.05 49 100 0 3 0 1|0.1 41 21.57 39.22 0 1 3");
  assert_view(view_key("timeline?buckets=1", 0, "key"), "self",
              "5|4|5|4|5|4|5|4|5|4|4|5|4|5|4|5|4|5|4|5");
  assert_view("samples?from=0.03&limit=2", "time process thread address category stack",
              "0.03 700 700 65543 jit inner < outer < main|0.031 700 700 65546 jit outer < main");
  assert_view(view_key("samples?category=runtime", 0, "key"), "name line role",
              "example_allocate - machinery|string.rep - -|outer 7 -|main 13 -");
}

TEST(info_states_the_run) {
  assert_view("info",
              "samples lost taken threads rate rate_reached mode trigger cpu_seconds cost_percent"
              " whole_stacks_percent exact_lines vm flavour",
              "90 0 90 3 1000 900 cpu thread 0.1 2 96.67 0 Imagined 1.0 plain");
  assert_string_equal(view_words("categories"), "Categories");
}

TEST(losses_and_notes_are_on_every_view) {
  struct story story = {0};
  story_begin(&story, 1, "lossy");
  STORY_SAMPLES(&story, 75, {0x42, 0, FRAME_ADDRESS, 0});
  STORY_ADD(&story, RECORD_NOTE, record, (0), "layout", "Only PCs were sampled.", NULL);
  story.totals.taken += story.totals.lost = 25;
  story.totals.lost_records = 2;
  story.totals.cpu *= 2;
  story_add_totals(&story);
  example_replace(&story);
  assert_contains(view_words("threads"), "25 of 100 samples (25.0%) were lost");
  assert_contains(view_words("lines"), "2 reports of code");
  assert_contains(view_words("timeline"), "50.0% of the CPU time");
  assert_contains(view_words("info"), "Only PCs were sampled.");
}

TEST(an_empty_profile_says_why) {
  struct story story = {0};
  story_begin(&story, 1, "idle");
  example_replace(&story);
  assert_contains(view_words("functions"), "sampling was never started");
  assert_view("processes", "name self", "idle 0");
  story_begin(&story, 1, "brief");
  story_add_totals(&story);
  example_replace(&story);
  assert_contains(view_words("histogram"), "wall mode if it mostly waits");
  assert_view("timeline", "self", "");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EXAMPLE(shares_come_from_weights_and_counts_from_samples),
      ON_EXAMPLE(threads_of_one_name_stay_apart),
      ON_EXAMPLE(a_sample_counts_for_each_of_its_labels),
      ON_EXAMPLE(code_and_libraries_charge_the_first_frame),
      ON_EXAMPLE(functions_skip_machinery_and_count_recursion_once),
      ON_EXAMPLE(time_that_may_be_an_inlined_functions_is_bounded),
      ON_EXAMPLE(calls_count_once_under_recursion),
      ON_EXAMPLE(trees_are_depth_first_and_pruned),
      ON_EXAMPLE(a_built_in_is_charged_to_the_calling_line),
      ON_EXAMPLE(a_line_opens_the_code_that_ran_for_it),
      ON_EXAMPLE(allocating_and_collecting_are_told_apart),
      ON_EXAMPLE(a_family_adds_up_its_branches),
      ON_EXAMPLE(prologs_come_from_the_host_or_the_instructions),
      ON_EXAMPLE(aborts_are_grouped_and_say_how_it_ended),
      ON_EXAMPLE(a_name_selects_code),
      ON_EXAMPLE(a_place_selects_the_innermost_function),
      ON_EXAMPLE(code_that_stands_in_for_a_function_says_so),
      ON_EXAMPLE(cost_is_a_share_of_the_run_and_noted_when_high),
      ON_EXAMPLE(filters_narrow_and_keys_carry_them),
      ON_EXAMPLE(a_mistake_is_answered_with_the_choices),
      ON_EXAMPLE(the_histogram_zooms_down_to_an_instruction),
      ON_EXAMPLE(the_timeline_and_the_samples_keep_time),
      ON_EXAMPLE(info_states_the_run),
      ON_EXAMPLE(losses_and_notes_are_on_every_view),
      ON_EXAMPLE(an_empty_profile_says_why),
  };
  return cmocka_run_group_tests_name("view rankings", tests, NULL, NULL);
}
