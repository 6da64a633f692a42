/* Code that nobody announced: its ranges, their bytes, and names that come late. */
#include "tests/unit/scene.h"

#include "analysis/profile/builder_state.h"
#include "protocol/stream/history.h"

#define BYTES(string) ((struct text){string, sizeof(string) - 1})
#define RANGES "SELECT name, hex(bytes) FROM code LEFT JOIN code_version ON code = id ORDER BY born"
#define CATEGORIES "SELECT category, sum(samples) FROM tally GROUP BY 1"
#define NOTES "SELECT key FROM note ORDER BY 1"

enum { BASE = 0x10000 };

/* mov al, 1; nop; nop; ret */
#define FIRST "\xb0\x01\x90\x90\xc3"
#define SECOND_CODE "\xb0\x02\x90\x90\xc3"

/* A sample at `offset` in memory that has `bytes` at BASE. */
static void make_sample_in(uint64_t time, uint64_t offset, struct text bytes) {
  struct frame frame = {BASE + offset, 0, FRAME_ADDRESS, 0};
  struct snippet snippet = {0};
  snippet_place(&snippet, frame.value);
  memcpy(snippet.bytes, bytes.data, bytes.size);
  snippet_finish(&snippet, &frame, time);
  buffer_add(&scene.records, &snippet, snippet.header.size);
  make_stack(time, &frame, 1);
}

/* An entry of a perf map that is read at `time`, and dated back by a second. */
static void make_entry(uint64_t time, uint64_t id, const char *name, struct text bytes) {
  struct record_code code = {{.time = time - SECOND}, id, .address = BASE, .copied = time};
  make_code_with(code, name, bytes, NULL, 0);
}

TEST(only_instructions_that_a_sample_leads_to_are_kept) {
  /* data; jz +3; call rax; data; jmp +1; data; ret; data */
  make_sample_in(1, 1, BYTES("P\x74\x03\xff\xd0Q\xeb\x01R\xc3S"));
  scene_finish();
  assert_answer(RANGES, "unknown code at 0x10001,7403FFD0D6EB01D6C3");
  assert_answer(CATEGORIES, "8,1");
}

TEST(ranges_grow_and_join_under_their_stored_samples) {
  /* jmp +3; ret; nop; ret; jmp -4 */
  struct text bytes = BYTES("\xeb\x03\xc3\x90\xc3\xeb\xfc");
  make_sample_in(1, 4, bytes);
  make_sample_in(2, 2, bytes);
  scene_commit();
  assert_answer(LEAVES, "unknown code at 0x10002,0,1;unknown code at 0x10004,0,1");
  make_sample_in(3, 0, bytes);
  scene_finish();
  assert_answer(RANGES, "unknown code at 0x10000,EB03C390C3EBFC");
  assert_answer(LEAVES, "unknown code at 0x10000,0,1;unknown code at 0x10000,2,1;"
                        "unknown code at 0x10000,3,1");
  assert_answer("SELECT group_concat(landed), (SELECT count(*) FROM function) FROM tally",
                "4,2,0,1");
}

TEST(changed_code_is_another_range_and_changed_data_is_not) {
  make_sample_in(1, 0, BYTES(FIRST "A"));
  make_sample_in(2, 0, BYTES(FIRST "B"));
  make_sample_in(3, 0, BYTES(SECOND_CODE));
  make_sample(4, BASE);
  scene_finish();
  assert_answer(RANGES, "unknown code at 0x10000,B0019090C3;unknown code at 0x10000,B0029090C3;"
                        "unknown code in page 0x10000,");
  assert_answer("SELECT samples FROM tally", "2;1;1");
}

TEST(a_map_names_the_stored_samples_that_ran_its_instructions) {
  make_sample_in(1, 0, BYTES(FIRST));
  make_sample_in(2, 0, BYTES(SECOND_CODE));
  make_sample_in(3, 3, BYTES(SECOND_CODE));
  scene_commit();
  make_entry(9 * SECOND, 1, "late", BYTES(SECOND_CODE));
  scene_commit();
  assert_answer(LEAVES, "late,0,1;late,2,1;unknown code at 0x10000,0,1");
  assert_answer(CATEGORIES, "1,2;8,1");
  assert_answer(RANGES, "unknown code at 0x10000,B0019090C3;late,B0029090C3");
  assert_answer(NOTES, "changed code");
}

TEST(an_entry_that_is_dated_back_does_not_name_other_instructions) {
  make_entry(9 * SECOND, 1, "late", BYTES(SECOND_CODE));
  make_sample_in(8 * SECOND + 1, 0, BYTES(FIRST));
  make_sample_in(8 * SECOND + 2, 0, BYTES(SECOND_CODE));
  scene_finish();
  assert_answer(LEAVES, "late,0,1;unknown code at 0x10000,0,1");
}

TEST(a_patched_call_is_still_the_same_code_and_a_caller_is_named_too) {
  make_sample_in(1, 0, BYTES("\xe8\x00\x10\x00\x00"));
  MAKE_STACK(2, {1, 0, FRAME_GUEST, 0}, {BASE + 5, 0, FRAME_ADDRESS, FRAME_RETURN});
  scene_commit();
  make_entry(9 * SECOND, 1, "late", BYTES("\xe8\x00\x20\x00\x00\xc3"));
  scene_finish();
  assert_answer("SELECT DISTINCT name, offset FROM stack JOIN frame ON frame.id = frame"
                " JOIN code ON code.id = code ORDER BY 2",
                "late,0;late,4");
  assert_answer(NOTES, "late names");
}

TEST(code_whose_objects_move_is_one_function_with_each_version_of_its_bytes) {
  make_sample_in(1, 0, BYTES("\xb8\x00\x00\x00\x70\xc3")); /* mov eax, 0x70000000; ret */
  make_sample_in(2, 0, BYTES("\xb8\x00\x00\x00\x71\xc3"));
  make_sample_in(3, 0, BYTES("\xb8\x01\x00\x00\x00\xc3"));
  scene_commit();
  assert_answer("SELECT count(DISTINCT bytes) FROM code JOIN code_version ON code = id"
                " GROUP BY function ORDER BY min(born)",
                "2;1");
  make_entry(9 * SECOND, 1, "late", BYTES("\xb8\x00\x00\x00\x72\xc3"));
  scene_finish();
  assert_answer(LEAVES, "late,0,2;unknown code at 0x10000,0,1");
  assert_answer(NOTES, "changed code;late names");
}

TEST(an_entry_without_bytes_names_the_last_code_that_was_seen_and_gets_its_bytes) {
  make_sample_in(1, 0, BYTES(FIRST));
  make_sample_in(2, 0, BYTES("\xb8\x00\x00\x00\x70\xc3"));
  make_sample_in(3, 0, BYTES("\xb8\x00\x00\x00\x71\xc3"));
  make_entry(9 * SECOND, 1, "late", BYTES("\xd6\xd6\xd6\xd6\xd6\xd6\xd6"));
  scene_finish();
  assert_answer(LEAVES, "late,0,2;unknown code at 0x10000,0,1");
  assert_answer(RANGES, "unknown code at 0x10000,B0019090C3;late,B800000071C3D6");
  assert_answer(NOTES, "changed code;late names");
}

TEST(a_name_that_cannot_be_checked_has_a_note) {
  make_sample(1, BASE);
  make_entry(9 * SECOND, 1, "late", BYTES(FIRST));
  scene_finish();
  assert_answer(LEAVES, "late,0,1");
  assert_answer(NOTES, "late names");
}

TEST(code_with_a_time_names_only_the_samples_since) {
  struct position stack[] = {{1, 7, 7}, {2, 15, 15}};
  make_function(1, "inner", "a", 0);
  make_function(2, "outer", "a", 0);
  make_sample(10, BASE);
  make_sample(30, BASE + 5);
  scene_commit();
  make_code_with((struct record_code){{.time = 20}, 1, .address = BASE}, "late",
                 text_of("PPPPPPPP"), stack, 2);
  scene_finish();
  assert_answer(FRAMES, "inner,7,4,1,0;outer,15,4,0,0;unknown code in page 0x10000,,0,0,0");
  assert_answer(LEAVES, "late,4,1;unknown code in page 0x10000,0,1");
}

TEST(each_file_has_its_own_ranges) {
  make_sample_in(1, 0, BYTES(FIRST));
  scene_send();
  assert_ok(builder_rotate(scene.builder, scene_file("next"), false));
  make_sample_in(2, 0, BYTES(FIRST));
  make_entry(9 * SECOND, 1, "late", BYTES(FIRST));
  scene_finish();
  assert_answer(LEAVES, "unknown code at 0x10000,0,1");
  assert_string_equal(ask_file(scene_file("next"), LEAVES), "late,0,1");
}

/* A sample a millisecond, beside data that is different each time. */
static void make_restless_sample(uint64_t count) {
  char bytes[16] = FIRST;
  memcpy(bytes + 8, &count, sizeof count);
  make_sample_in(count * MILLISECOND, 0, (struct text){bytes, sizeof bytes});
}

TEST(snippets_are_forgotten_without_losing_one_that_is_needed) {
  size_t most = 0;
  for (uint64_t count = 1; count <= 60000; count++) {
    make_restless_sample(count);
    if (count % 500 == 0) scene_commit();
    most = maximum(most, scene.stream->code.unknown.snippets.count);
  }
  scene_finish();
  assert_in_range(most, 7000, 16000); /* seven seconds' worth, and about twice that at most */
  assert_answer(LEAVES, "unknown code at 0x10000,0,60000");
}

TEST(a_history_gives_up_snippets_before_samples) {
  struct history *history = history_create(4 << 20, 0);
  for (uint64_t count = 1; count <= 20000; count++) make_restless_sample(count);
  assert_ok(scene_supply(NULL, history_add, history));
  scene.records.size = 0;
  assert_ok(history_supply(history, builder_add, scene.stream));
  history_destroy(history);
  scene_finish();
  assert_answer("SELECT stored, lost, lost_records FROM process", "20000,0,0");
  assert_answer("SELECT count(*), min(samples) > 500 FROM tally", "2,1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCENE_TEST(only_instructions_that_a_sample_leads_to_are_kept),
      SCENE_TEST(ranges_grow_and_join_under_their_stored_samples),
      SCENE_TEST(changed_code_is_another_range_and_changed_data_is_not),
      SCENE_TEST(a_map_names_the_stored_samples_that_ran_its_instructions),
      SCENE_TEST(an_entry_that_is_dated_back_does_not_name_other_instructions),
      SCENE_TEST(a_patched_call_is_still_the_same_code_and_a_caller_is_named_too),
      SCENE_TEST(code_whose_objects_move_is_one_function_with_each_version_of_its_bytes),
      SCENE_TEST(an_entry_without_bytes_names_the_last_code_that_was_seen_and_gets_its_bytes),
      SCENE_TEST(a_name_that_cannot_be_checked_has_a_note),
      SCENE_TEST(code_with_a_time_names_only_the_samples_since),
      SCENE_TEST(each_file_has_its_own_ranges),
      SCENE_TEST(snippets_are_forgotten_without_losing_one_that_is_needed),
      SCENE_TEST(a_history_gives_up_snippets_before_samples)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
