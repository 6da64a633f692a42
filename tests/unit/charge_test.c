/* Which instruction a sample is charged to: in hand-made code, and then in a profile. */
#include "tests/unit/view_example.h"

#include "analysis/machine/control_flow.h"
#include "protocol/base/containers.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

enum { ADDRESS = 0x10000 };

#define BYTES(literal) ((struct text){literal, sizeof(literal) - 1})

/* What becomes of a sample at each of some offsets: "4" goes there, and "4?" is uncertain. */
static const char *charges(struct flow_code code, const char *offsets, bool in_kernel) {
  static struct buffer text;
  struct control_flow flow = {0};
  code.address = ADDRESS;
  assert_true(control_flow_read(&flow, &code));
  text.size = 0;
  for (char *end; *offsets; offsets = end) {
    struct charge charge = control_flow_charge(&flow, strtoul(offsets, &end, 10), in_kernel);
    buffer_format(&text, "%s%" PRIu64 "%s", text.size ? " " : "", charge.offset,
                  charge.is_uncertain ? "?" : "");
  }
  buffer_free(&flow.ways);
  return buffer_string(&text);
}

#define assert_charges(literal, offsets, expected)                                                 \
  assert_string_equal(charges((struct flow_code){.bytes = BYTES(literal)}, offsets, false),        \
                      expected)

#define DIV "\x48\xf7\xf1"
#define INC "\x48\xff\xc0"
#define RET "\xc3"
#define JMP_RAX "\xff\xe0"
#define SYSCALL "\x0f\x05"

TEST(straight_code_charges_the_instruction_above_but_not_at_its_entry) {
  assert_charges(DIV INC RET, "0 3 6", "0? 0 3");
}

TEST(what_is_no_instruction_stays) {
  assert_charges(DIV INC RET, "1 7 99", "1? 7? 99?");
  assert_charges("", "0 5", "0? 5?");
  assert_charges("\0\0\0\0\0\0", "2 4", "2? 4?");
}

TEST(a_loop_keeps_its_last_instruction_and_its_head_stays) {
  /* 0 inc; 3 inc; 6 div; 9 jnz 3; 11 ret */
  assert_charges(INC INC DIV "\x75\xf8" RET, "3 6 9 11", "3? 3 6 9");
}

TEST(a_place_that_one_jump_leads_to_charges_the_jump) {
  /* 0 jz 3; 2 ret; 3 inc; 6 ret */
  assert_charges("\x74\x01" RET INC RET, "2 3", "0 0");
  /* 0 jz 5; 2 js 5; 4 ret; 5 ret */
  assert_charges("\x74\x03\x78\x01" RET RET, "5", "5?");
  /* 0 jz 2; 2 ret */
  assert_charges("\x74\x00" RET, "2", "0");
}

TEST(padding_that_never_runs_is_no_way_in) {
  /* 0 jmp 8; 2 nop; 5 div; 8 jnz 5; 10 ret */
  assert_charges("\xeb\x06\x0f\x1f\x00" DIV "\x75\xfb" RET, "5 8", "8 8?");
}

TEST(a_return_point_and_a_called_place_stay) {
  /* 0 inc; 3 call 11; 8 inc; 11 inc; 14 ret */
  assert_charges(INC "\xe8\x03\0\0\0" INC INC RET, "3 8 11 14", "0 8? 11? 11");
}

TEST(a_repeating_instruction_keeps_its_own_samples) {
  /* 0 inc; 3 rep movsb; 5 rep ret, which does not repeat */
  assert_charges(INC "\xf3\xa4\xf3\xc3", "3 5", "3? 3");
}

TEST(a_jump_over_a_prefix_makes_two_ways) {
  /* 0 jz 3; 2 lock; 3 inc [rax]; 5 ret */
  assert_charges("\x74\x01\xf0\xff\x00" RET, "5", "5?");
}

TEST(time_in_the_kernel_goes_to_the_call_or_the_fault) {
  /* 0 jz 7; 2 inc; 5 syscall; 7 inc; 10 ret */
  struct flow_code code = {.bytes = BYTES("\x74\x05" INC SYSCALL INC RET)};
  assert_string_equal(charges(code, "0 2 5 7 10", true), "0 2 5 5 10");
  assert_string_equal(charges(code, "5 7", false), "2 7?");
}

TEST(the_handlers_of_an_interpreter_stay_only_at_their_start) {
  /* 0 div; 3 jmp rax; 5 div; 8 jz 12; 10 jmp rax; 12 jmp rax */
  assert_charges(DIV JMP_RAX DIV "\x74\x02" JMP_RAX JMP_RAX, "3 5 8 10 12", "0 5? 5 8 12?");
}

TEST(a_case_that_is_fallen_into_is_found_in_its_table) {
  /* 0 jmp rax; 2 div; 5 inc; 8 ret; 9 the address of 5 */
  assert_charges(JMP_RAX DIV INC RET "\x05\0\x01\0\0\0\0\0", "5 8", "5? 5");
  /* 0 lea rax, [16]; 7 jmp rax; 9 div; 12 inc; 15 ret; 16 the distance to 12 */
  assert_charges("\x48\x8d\x05\x09\0\0\0" JMP_RAX DIV INC RET "\xfc\xff\xff\xff", "12 15",
                 "12? 12");
}

TEST(a_place_whose_address_is_taken_stays) {
  /* 0 lea rax, [10]; 7 div; 10 ret */
  assert_charges("\x48\x8d\x05\x03\0\0\0" DIV RET, "7 10", "0 10?");
}

TEST(data_is_no_way_in) {
  /* 0 jmp 3; 2 a byte that would swallow the next instruction; 3 inc; 6 ret */
  assert_charges("\xeb\x01\xb8" INC RET, "6", "3");
  /* 0 data that spells inc; 3 jz 9; 5 a trap with data that spells inc; 9 ret */
  static const struct flow_region regions[] = {{0, REGION_DATA}, {3, REGION_UNDIVIDED}};
  struct flow_code code = {BYTES(INC "\x74\x04\xcc" INC RET), 0, regions, .region_count = 2};
  assert_string_equal(charges(code, "3 9", false), "3? 3");
}

TEST(code_after_what_cannot_be_decoded_is_in_doubt) {
  assert_charges(INC "\x06" INC INC RET, "3 4 7 10", "0 4? 7? 10?");
}

TEST(other_code_may_enter_at_a_prolog_or_a_loop) {
  static const struct flow_region regions[] = {
      {3, VMSCOPE_REGION_PROLOG}, {6, VMSCOPE_REGION_BODY}, {9, VMSCOPE_REGION_LOOP}, {99, 1}};
  struct flow_code code = {BYTES(INC INC INC RET), 0, regions, .region_count = 4};
  assert_string_equal(charges(code, "3 6 9", false), "3? 3 9?");
}

TEST(random_bytes_charge_only_what_lies_in_them) {
  char bytes[200];
  struct control_flow flow = {0};
  for (uint64_t round = 0; round < 500; round++) {
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)hash_word(hash_word(round, i), 0);
    struct flow_region regions[] = {{(uint8_t)bytes[0], bytes[1] & 7},
                                    {(uint8_t)bytes[2], bytes[3] & 7}};
    assert_true(control_flow_read(
        &flow, &(struct flow_code){{bytes, sizeof bytes}, -round, regions, .region_count = 2}));
    for (size_t i = 0; i < 2 * sizeof bytes; i++)
      assert_in_range(control_flow_charge(&flow, i / 2, i % 2).offset, 0, sizeof bytes - 1);
  }
  buffer_free(&flow.ways);
}

/* ---- In a profile ---- */

__asm__(".pushsection .text.example, \"ax\"\n.intel_syntax noprefix\n"
        ".type with_switch, @function\nwith_switch:\n"
        "lea rax, [rip + 4f]; jmp rax;" /* 0 and 7 */
        "inc rax; 1: inc rax; jz 3f;"   /* 9, 12 and 15 */
        "inc rax; 2: inc rax; ret\n"    /* 17, 20 and 23 */
        ".size with_switch, . - with_switch\n"
        "3: inc rax; jmp 2b\n"
        ".section .rodata\n4: .long 1b - 4b\n.att_syntax\n.popsection");
extern const char with_switch[] __attribute__((visibility("hidden")));

static void tell_of_switch(bool as_landed) {
  struct story story = {0};
  story_begin(&story, 1, "native");
  story_add_this_program(&story);
  static const unsigned offsets[] = {12, 15, 20, 23};
  for (unsigned i = 0; i < 4; i++)
    STORY_SAMPLES(&story, 1U << i,
                  {(uintptr_t)with_switch + offsets[i] + as_landed, 0, FRAME_ADDRESS,
                   as_landed ? FRAME_RETURN : 0});
  example_replace(&story);
}

TEST(a_library_gives_the_tables_and_cold_parts_of_its_code) {
  tell_of_switch(false);
  assert_contains(view_as_text("instructions?code=with_switch", "offset self landed uncertain"),
                  "|9 0 0 0|12 3 1 1|15 0 2 0|17 0 0 0|20 12 4 4|- 0 - -|23 0 8 0");
}

enum { MAIN = 1, OUTER, INNER };

/* 0 push; 1 div, the end of an inlined function; 4 inc; 7 syscall; 9 ret */
static void tell_story(bool as_landed) {
  static const vmscope_region regions[] = {{0, VMSCOPE_REGION_PROLOG}, {1, VMSCOPE_REGION_BODY}};
  static const struct story_span spans[] = {{0, .stack = {{OUTER, 5, 5}}},
                                            {1, .stack = {{INNER, 2, 2}, {OUTER, 6, 6}}},
                                            {4, .stack = {{OUTER, 7, 7}}},
                                            {7, .stack = {{OUTER, 8, 8}}}};
  static const char *const names[] = {[MAIN] = "main", [OUTER] = "outer", [INNER] = "inner"};
  struct story story = {0};
  story_begin(&story, 1, "slow");
  for (uint64_t id = MAIN; id <= INNER; id++)
    STORY_ADD(&story, RECORD_FUNCTION, record_function, (.id = id), names[id], "a.lua", NULL);
  story_add_code(&story, &(struct story_code){1,
                                              0,
                                              ADDRESS,
                                              "hot",
                                              BYTES("\x55" DIV INC SYSCALL RET),
                                              {OUTER, 5, 5},
                                              regions,
                                              2,
                                              spans,
                                              4});
  static const struct {
    unsigned count, offset;
    uint16_t category;
  } samples[] = {
      {1, 0, 0}, {2, 1, 0}, {32, 4, 0}, {4, 7, CATEGORY_SYSTEM}, {8, 9, CATEGORY_SYSTEM}};
  for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
    story.sample.category = samples[i].category;
    /* The address before a return address is stored as it is. */
    STORY_SAMPLES(
        &story, samples[i].count,
        {ADDRESS + samples[i].offset + as_landed, 0, FRAME_ADDRESS, as_landed ? FRAME_RETURN : 0},
        {MAIN, 20, FRAME_GUEST, 0});
  }
  example_replace(&story);
}

static void assert_story_is_charged(void) {
  assert_view("lines", "name self total",
              "a.lua:2 32 32|a.lua:8 12 12|a.lua:5 3 3|a.lua:20 0 47|a.lua:6 0 32");
  assert_view("tree", "name total", "main 47|outer 47|inner 32");
  assert_view("regions?code=hot", "name self", "prolog 3|body 44");
  assert_view("prologs", "name self", "hot 3");
  assert_view("histogram?code=hot&buckets=5", "self", "35|0|0|12|0");
  assert_string_equal(view_key("samples?limit=4", 3, "address"), "65537");
  assert_view(strdupa(view_key("samples?limit=4", 3, "key")), "name line offset",
              "inner 2 1|outer 6 1|main 20 -");
  const char *listing =
      strdupa(view_as_text("instructions?code=hot", "self landed uncertain text"));
  assert_contains(listing, "|3 1 1 push rbp  ; several ways in|");
  assert_contains(listing, "|32 2 0 div rcx|");
  assert_contains(listing, "|0 32 0 inc rax|");
  assert_contains(listing, "|12 4 0 syscall|0 8 0 ret");
}

TEST(every_view_follows_the_charged_instruction) {
  tell_story(false);
  assert_story_is_charged();
}

TEST(a_line_that_has_its_time_from_a_join_gets_a_note) {
  /* 0 jz 5; 2 div; 5 inc; 8 ret */
  static const struct story_span spans[] = {{0, .stack = {{MAIN, 1, 1}}},
                                            {5, .stack = {{MAIN, 2, 2}}}};
  struct story story = {0};
  story_begin(&story, 1, "join");
  STORY_ADD(&story, RECORD_FUNCTION, record_function, (.id = MAIN), "main", "a.lua", NULL);
  story_add_code(&story, &(struct story_code){1, 0, ADDRESS, "hot", BYTES("\x74\x03" DIV INC RET),
                                              .spans = spans, .span_count = 2});
  STORY_SAMPLES(&story, 2, {ADDRESS, 0, FRAME_ADDRESS, 0});
  STORY_SAMPLES(&story, 4, {ADDRESS + 2, 0, FRAME_ADDRESS, 0});
  STORY_SAMPLES(&story, 3, {ADDRESS + 5, 0, FRAME_ADDRESS, 0});
  STORY_SAMPLES(&story, 1, {ADDRESS + 8, 0, FRAME_ADDRESS, 0});
  example_replace(&story);
  assert_contains(view_words("source?function=main"), "a.lua:2 has 75% of its time on");
  assert_contains(view_words("lines"), "a.lua:2 has 75% of its time on");
  assert_null(strstr(view_words("lines"), "a.lua:1 has"));
}

TEST(a_fault_stays_with_its_instruction) {
  struct story story = {0};
  story_begin(&story, 1, "faults");
  story_add_code(&story, &(struct story_code){1, 0, ADDRESS, "hot", .bytes = BYTES(DIV INC RET)});
  STORY_SAMPLES(&story, 1, {ADDRESS + 3, 0, FRAME_ADDRESS, 0});
  STORY_SAMPLES(&story, 2, {ADDRESS + 3, 0, FRAME_ADDRESS, FRAME_IN_KERNEL});
  example_replace(&story);
  assert_contains(view_as_text("instructions?code=hot", "self text"), "|1 div rcx|2 inc rax|");
}

/* Makes `example` a file of format 2, after running `sql` on it. */
static void make_old(const char *sql) {
  char path[] = "/tmp/vmscope-charge-XXXXXX";
  sqlite3 *database;
  close(mkstemp(path));
  assert_int_equal(analysis_save(example, path), VMSCOPE_OK);
  assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
  assert_int_equal(sqlite3_exec(database,
                                "DROP VIEW vmscope_samples; ALTER TABLE tally DROP landed;"
                                "ALTER TABLE tally DROP uncertain; PRAGMA user_version = 2",
                                NULL, NULL, NULL),
                   SQLITE_OK);
  assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
  sqlite3_close(database);
  example_close(NULL);
  vmscope_status status = analysis_open(path, &example);
  unlink(path);
  assert_int_equal(status, VMSCOPE_OK);
}

TEST(an_older_format_is_charged_when_it_is_read) {
  tell_story(true);
  make_old("");
  assert_story_is_charged();
}

TEST(an_older_format_charges_no_case_of_a_switch_to_the_one_above) {
  tell_of_switch(true);
  make_old("");
  assert_contains(view_as_text("instructions?code=with_switch", "offset self landed uncertain"),
                  "|9 0 0 0|12 1 1 1|");
}

TEST(a_merge_of_two_formats_charges_each_sample_once) {
  tell_story(true);
  make_old("");
  int64_t old = example, both;
  example = 0;
  tell_story(false);
  assert_int_equal(analysis_merge(old, example, &both), VMSCOPE_OK);
  analysis_close(old);
  example_close(NULL);
  example = both;
  assert_view("lines?limit=3", "name self", "a.lua:2 64|a.lua:8 24|a.lua:5 6");
  assert_contains(view_as_text("instructions?code=hot", "self landed text"), "|64 4 div rcx|");
}

TEST(a_damaged_older_file_is_read_as_far_as_it_goes) {
  static const char *const damages[] = {"DELETE FROM code_version",
                                        "UPDATE code_version SET bytes = 7, address = -1",
                                        "UPDATE span SET positions = x'ff', offset = -offset",
                                        "UPDATE span SET positions = zeroblob(90000)",
                                        "UPDATE region SET offset = offset << 40, kind = 5",
                                        "UPDATE frame SET inlined = 1",
                                        "UPDATE frame SET offset = -1"};
  for (size_t i = 0; i < sizeof damages / sizeof *damages; i++) {
    tell_story(true);
    make_old(damages[i]);
    assert_view("code", "name self", "hot 47");
    assert_contains(view_words("instructions?code=hot"), "47 samples");
  }
  tell_story(true);
  make_old("INSERT INTO stack VALUES (0x7fffffffffffffff, NULL, 1)");
  assert_contains(view_error("code", VMSCOPE_BAD_FILE), "an id is too large");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(straight_code_charges_the_instruction_above_but_not_at_its_entry),
      cmocka_unit_test(what_is_no_instruction_stays),
      cmocka_unit_test(a_loop_keeps_its_last_instruction_and_its_head_stays),
      cmocka_unit_test(a_place_that_one_jump_leads_to_charges_the_jump),
      cmocka_unit_test(padding_that_never_runs_is_no_way_in),
      cmocka_unit_test(a_return_point_and_a_called_place_stay),
      cmocka_unit_test(a_repeating_instruction_keeps_its_own_samples),
      cmocka_unit_test(a_jump_over_a_prefix_makes_two_ways),
      cmocka_unit_test(time_in_the_kernel_goes_to_the_call_or_the_fault),
      cmocka_unit_test(the_handlers_of_an_interpreter_stay_only_at_their_start),
      cmocka_unit_test(a_case_that_is_fallen_into_is_found_in_its_table),
      cmocka_unit_test(a_place_whose_address_is_taken_stays),
      cmocka_unit_test(data_is_no_way_in),
      cmocka_unit_test(code_after_what_cannot_be_decoded_is_in_doubt),
      cmocka_unit_test(other_code_may_enter_at_a_prolog_or_a_loop),
      cmocka_unit_test(random_bytes_charge_only_what_lies_in_them),
      cmocka_unit_test(a_library_gives_the_tables_and_cold_parts_of_its_code),
      cmocka_unit_test(every_view_follows_the_charged_instruction),
      cmocka_unit_test(a_line_that_has_its_time_from_a_join_gets_a_note),
      cmocka_unit_test(a_fault_stays_with_its_instruction),
      cmocka_unit_test(an_older_format_is_charged_when_it_is_read),
      cmocka_unit_test(an_older_format_charges_no_case_of_a_switch_to_the_one_above),
      cmocka_unit_test(a_merge_of_two_formats_charges_each_sample_once),
      cmocka_unit_test(a_damaged_older_file_is_read_as_far_as_it_goes),
  };
  return cmocka_run_group_tests_name("charge", tests, NULL, example_close);
}
