/* From records to rows: lifetimes, late reports, frames, totals and rotation. */
#include "tests/unit/scene.h"

#include "analysis/profile/builder_state.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define TOTALS "SELECT taken, stored, lost, discarded FROM process"
static const struct text nothing;

/* A toy interpreter: one unwind entry around two handlers, with unnamed code after each. */
__asm__(".text\n.globl toy_vm\n.hidden toy_vm\ntoy_vm:\n.cfi_startproc\n"
        "jz 1f; jmp *%rax; 1: jmp *%rbx\n" /* 0 to 6 */
        "nop; ret\n"                       /* 6 to 8 */
        "nop; jmp *%rax\n"                 /* 8 to 11 */
        "nop; nop; ret\n.cfi_endproc");
extern const char toy_vm[];

TEST(a_reused_address_keeps_each_sample_with_its_code) {
  make_sample(15, 0x1008);
  make_sample(25, 0x1008);
  make_sample(26, 0x1000); /* the overlap ended all of the first */
  make_sample(35, 0x1008);
  make_code(20, 2, "second", 0x1004, 16);
  make_code(10, 1, "first", 0x1000, 16);
  make_code(10, 1, "first", 0x1000, 16);
  make_update(RECORD_CODE_REMOVE, 30, 2, 0, nothing);
  scene_finish();
  assert_answer(LEAVES, "first,7,1;second,3,1;unknown code in page 0x1000,0,1;"
                        "unknown code in page 0x1000,8,1");
  assert_answer("SELECT name, born, died FROM code WHERE category = 1 ORDER BY 1",
                "first,10,20;second,20,30");
}

TEST(moves_and_patches_may_come_in_any_order) {
  make_update(RECORD_CODE_MOVE, 30, 1, 0x3000, nothing);
  make_code(10, 1, "mover", 0x1000, 2);
  make_code(25, 2, "tenant", 0x1000, 2);
  make_update(RECORD_CODE_MOVE, 20, 1, 0x2000, nothing);
  make_update(RECORD_CODE_MOVE, 20, 1, 0x2000, nothing);
  make_update(RECORD_CODE_CHANGE, 40, 1, 0, text_of("\x90\xc3"));
  make_update(RECORD_CODE_CHANGE, 40, 1, 0, text_of("\x90\xc3"));
  for (uint64_t i = 1; i <= 3; i++) make_sample(10 * i + 1, 0x1000 * i + 1);
  make_sample(32, 0x2000);
  scene_finish();
  assert_answer(LEAVES, "mover,0,3;unknown code in page 0x2000,0,1");
  assert_answer("SELECT time, address, hex(bytes) FROM code_version WHERE code = 1 ORDER BY 1",
                "10,4096,9090;20,8192,9090;30,12288,9090;40,12288,90C3");
  assert_answer("SELECT count(died) FROM code", "0");
}

TEST(live_samples_wait_for_late_reports) {
  uint64_t now = clock_now();
  make_code(now - 2 * SECOND, 1, "old", 0x1000, 8);
  make_sample(now - SECOND, 0x1000);
  make_sample(now - 500 * MILLISECOND, 0x2000);
  make_sample(now + 60 * SECOND, 0x1000); /* young however slow this machine is */
  scene_commit();
  assert_answer(LEAVES, "old,0,1");
  make_code(now - SECOND, 2, "late", 0x2000, 8);
  make_code(now, 3, "new", 0x1000, 8);
  scene_commit();
  assert_answer(LEAVES, "late,0,1;old,0,1");
  scene_finish();
  assert_answer(LEAVES, "late,0,1;new,0,1;old,0,1");
}

TEST(live_samples_wait_for_the_code_of_a_caller_too) {
  uint64_t now = clock_now();
  make_code(now - 2 * SECOND, 1, "callee", 0x1000, 8);
  MAKE_STACK(now - SECOND, {1, 0, FRAME_CODE, 0}, {0, 0, FRAME_CODE, FRAME_RETURN});
  for (int i = 0; i < 2; i++)
    MAKE_STACK(now - 500 * MILLISECOND, {1, 0, FRAME_CODE, 0}, {2, 4, FRAME_CODE, FRAME_RETURN});
  scene_commit();
  assert_answer(LEAVES, "callee,0,1");
  make_code(now, 2, "caller", 0x2000, 8);
  scene_commit();
  assert_answer("SELECT code.name, samples FROM tally JOIN stack ON stack.id = tally.stack"
                " JOIN stack up ON up.id = stack.caller JOIN frame ON frame.id = up.frame"
                " JOIN code ON code.id = frame.code",
                "caller,2");
  scene_finish();
}

TEST(spans_become_inlined_frames_and_replace_the_stand_in) {
  struct position stack[] = {{1, 7, 7}, {2, 15, 16}};
  make_code_with((struct record_code){.id = 9, .address = 0x1000, .begins = {2, 14, 14}}, "trace",
                 text_of("12345678"), stack, 2);
  MAKE_STACK(5, {0x1005, 0, FRAME_ADDRESS, 0}, {2, 14, FRAME_GUEST, FRAME_STAND_IN},
             {9, 8, FRAME_CODE, FRAME_RETURN | FRAME_MACHINERY},
             {0x1004, 0, FRAME_ADDRESS, FRAME_RETURN}, {1, 3, FRAME_GUEST, FRAME_STAND_IN});
  make_function(1, "inner", "a", 0);
  make_function(2, "outer", "a", 0);
  scene_finish();
  assert_answer(FRAMES, "inner,7,5,1,0;outer,15,5,0,0;inner,7,7,1,1;outer,15,7,0,1;"
                        "outer,,3,0,1;inner,3,,0,0");
}

TEST(later_records_fill_in_what_was_unknown) {
  MAKE_STACK(5, {1, 3, FRAME_GUEST, 0});
  make_code_with((struct record_code){.id = 2, .parent = 1, .address = 8}, "side", text_of("1"),
                 NULL, 0);
  scene_commit();
  assert_answer("SELECT count(*), name FROM function", "1,");
  make_function(1, "", "a.lua", 0);
  make_function(1, "f", "", 4);
  make_function(1, "", "a.lua", 0);
  make_code(0, 1, "root", 16, 1);
  MAKE(record_thread, "main", NULL, {0, RECORD_THREAD, 6}, 7, 0);
  scene_commit();
  MAKE(record_source, "text", NULL, {0, RECORD_SOURCE, 9}, 4);
  MAKE(record_thread, "next", NULL, {0, RECORD_THREAD, 20}, 7, 0);
  make_sample(19, 1);
  make_sample(21, 1);
  scene_finish();
  assert_answer("SELECT name, file, content FROM function JOIN source ON source.id = source",
                "f,a.lua,text");
  assert_answer("SELECT a.name, b.name FROM code a JOIN code b ON b.id = a.parent", "side,root");
  assert_answer("SELECT name, sum(samples) FROM tally JOIN thread ON thread.id = thread GROUP BY 1",
                "main,2;next,1");
}

TEST(references_follow_a_patch) {
  uint64_t native = (uint64_t)zlibVersion, address = native - 0x10000000;
  unsigned char bytes[] = {0xe8, 0xfb, 0xff, 0xff, 0x0f, 0xeb, 0x00};
  struct text text = {(const char *)bytes, sizeof bytes};
  make_library(1, native, NULL);
  make_code_with((struct record_code){.id = 1, .address = address}, "root", text, NULL, 0);
  make_sample(5, address);
  scene_commit();
  bytes[6] = 0x19;
  make_update(RECORD_CODE_CHANGE, 10, 1, 0, text);
  make_code(11, 2, "side", address + 0x20, 4);
  scene_finish();
  assert_answer("SELECT reference.name, code.name, length(bytes) > 0 FROM reference JOIN code ON"
                " code.id = target JOIN code_version v ON v.code = target WHERE reference.code = 1"
                " ORDER BY 1",
                "side,side,1;zlibVersion,zlibVersion,1");
}

TEST(host_symbols_carve_an_unwind_entry) {
  uint64_t vm = (uint64_t)toy_vm;
  MAKE(record_symbol, "ADD", NULL, {0, RECORD_SYMBOL, 1}, vm, 8, 0, SYMBOL_TRIM);
  make_library(2, vm, NULL);
  for (uint64_t at = 0; at < 14; at++) make_sample(5, vm + at);
  MAKE(record_symbol, "SUB", NULL, {0, RECORD_SYMBOL, 6}, vm + 8, 0, CATEGORY_GC,
       SYMBOL_TRIM | SYMBOL_ALLOCATES);
  MAKE(record_symbol, "", NULL, {0, RECORD_SYMBOL, 6}, vm, 0, CATEGORY_INTERPRETER, 0);
  scene_finish();
  assert_answer("SELECT substr(name, 1, 6), size, category, allocates FROM code ORDER BY address",
                "toy_vm,6,2,0;exe+0x,2,2,0;SUB,3,3,1;exe+0x,3,2,0");
}

TEST(another_file_at_the_path_gives_no_names) {
  make_library(1, (uint64_t)zlibVersion, "/proc/self/exe");
  make_sample(5, (uint64_t)zlibVersion);
  scene_finish();
  assert_answer("SELECT name GLOB 'exe+0x*', (SELECT count(*) FROM code_version) FROM code", "1,0");
  assert_answer("SELECT text GLOB '*replaced*' FROM note", "1");
}

TEST(a_stale_path_is_resolved_through_the_process) {
  assert_int_equal(mkfifo(scene_file("pipe"), 0600), 0);
  MAKE(record_process, "", "", {0, RECORD_PROCESS, 1}, .pid = (uint32_t)getpid());
  make_library(1, (uint64_t)zlibVersion, scene_file("pipe"));
  make_sample(5, (uint64_t)zlibVersion);
  scene_finish();
  assert_answer(LEAVES, "zlibVersion,0,1");
}

TEST(every_sample_taken_is_accounted_for) {
  for (uint64_t time = 1; time <= 3000; time++) make_sample(time, 1);
  scene_commit();
  MAKE(record, NULL, NULL, 0, RECORD_CLEAR, 2001);
  make_sample(2000, 1);
  MAKE(record_totals, NULL, NULL, {0, RECORD_TOTALS, 9},
       {.taken = 3010, .lost = 4, .discarded = 2});
  scene_commit();
  assert_answer(TOTALS, "3007,1000,4,2003");
  scene_finish(); /* three never arrived */
  assert_answer(TOTALS, "3010,1000,7,2003");
  assert_answer("SELECT sum(count), min(first_time), max(last_time) FROM batch", "1000,2001,3000");
  assert_answer("SELECT samples, weight FROM tally", "1000,1000000000");
}

TEST(the_main_thread_has_a_row_without_samples) {
  MAKE(record_process, "vm", "vm", {0, RECORD_PROCESS, 1}, .pid = 4000);
  MAKE(record_thread, "title", NULL, {0, RECORD_THREAD, 1}, .tid = 4000);
  make_sample(2, 0x9000); /* of another thread */
  scene_finish();
  assert_answer("SELECT name, (SELECT count(*) FROM tally WHERE thread = thread.id) FROM thread"
                " WHERE tid = 4000",
                "title,0");
}

TEST(a_rotated_file_stands_alone_and_merges_back) {
  make_everything(1);
  make_code(35, 2, "alive", 0x9000, 4);
  scene_send();
  assert_ok(builder_set_property(scene.builder, "command", "vm"));
  assert_int_equal(builder_rotate(scene.builder, "/", false), VMSCOPE_INVALID);
  assert_ok(builder_rotate(scene.builder, scene_file("next"), false));
  MAKE_STACK(50, {0x9001, 0, FRAME_ADDRESS, 0}, {11, 3, FRAME_GUEST, 0});
  MAKE(record_totals, NULL, NULL, {0, RECORD_TOTALS, 60}, {.taken = 8, .lost = 1});
  make_function(11, "inner", "a.lua", 3);
  scene_finish();
  assert_answer(TOTALS, "6,6,0,0");
  const char *next = scene_file("next");
  assert_string_equal(ask_file(next, TOTALS), "2,1,1,0");
  assert_string_equal(ask_file(next, "SELECT name FROM code UNION SELECT name FROM thread UNION"
                                     " SELECT content FROM source UNION SELECT key FROM property"),
                      "alive;command;dated_moment;main;path of 1339a2757bec7431 a.lua;vm;return 1");
  int64_t first, second, both;
  assert_ok(analysis_open(scene.path, &first));
  assert_ok(analysis_open(next, &second));
  assert_ok(analysis_merge(first, second, &both));
  assert_string_equal(ask_handle(both, TOTALS), "8,7,1,0");
  assert_string_equal(ask_handle(both, "SELECT (SELECT count(*) FROM mapping), (SELECT count(*)"
                                       " FROM thread), count(*) FROM code WHERE name = 'alive'"),
                      "1,1,1");
  assert_ok(analysis_close(first) | analysis_close(second) | analysis_close(both));
}

/* Wherever the clock puts the cut, each file must have one sample to a millisecond of CPU time. The
 * samples from `unknown_from` on are in no known code, and so wait longer. */
static void check_rotation_of_steady_work(uint64_t unknown_from) {
  uint64_t start = clock_now() - SECOND;
  MAKE(record_process, "", "", {0, RECORD_PROCESS, start}, .pid = 1, .real_time = 7);
  make_code(start, 1, "known", 0x1000, 16);
  for (uint64_t count = 1; count <= 1000; count++) {
    uint64_t spent = count * MILLISECOND;
    make_sample(start + spent, count < unknown_from ? 0x1000 : 0x2000);
    uint64_t settled = count < 1000 ? spent - 70 * MILLISECOND : spent; /* as a recorder's lag */
    if (count % 100 == 0)
      MAKE(record_totals, NULL, NULL, {0, RECORD_TOTALS, start + spent},
           {.taken = count, .elapsed = settled, .cpu = settled, .seen = settled});
  }
  scene_send();
  assert_ok(builder_rotate(scene.builder, scene_file("next"), false));
  scene_finish();
  const char *question = "SELECT cpu - taken * 1000000, cpu - seen, taken - stored,"
                         " stored - (SELECT coalesce(sum(count), 0) FROM batch),"
                         " abs(started_real / 1e9 - strftime('%s')) < 3600 FROM process";
  assert_answer(question, "0,0,0,0,0");
  assert_string_equal(ask_file(scene_file("next"), question), "0,0,0,0,1");
  int64_t first, second, both;
  assert_ok(analysis_open(scene.path, &first));
  assert_ok(analysis_open(scene_file("next"), &second));
  assert_ok(analysis_merge(second, first, &both));
  assert_string_equal(ask_handle(both, TOTALS), "1000,1000,0,0");
  assert_string_equal(ask_handle(both, "SELECT cpu, elapsed, started_real FROM process"),
                      "1000000000,1000000000,7");
  assert_ok(analysis_close(first) | analysis_close(second) | analysis_close(both));
}

TEST(rotation_cuts_samples_and_totals_at_one_moment) { check_rotation_of_steady_work(FOREVER); }
TEST(samples_that_wait_past_a_rotation_keep_their_cpu_time) { check_rotation_of_steady_work(300); }

TEST(dead_code_is_forgotten_without_losing_a_sample) {
  size_t most = 0;
  for (uint64_t id = 1; id <= 20000; id++) {
    uint64_t time = id * 2 * MILLISECOND, address = 0x1000 + id % 7 * 24;
    make_code(time, id, "code", address, 32);
    make_sample(time + 1, address);
    if (id % 500 == 0) scene_commit();
    size_t remembered = scene.stream->code.generated.by_id.count;
    if (remembered > most) most = remembered;
  }
  scene_finish();
  assert_in_range(most, 2500,
                  7000); /* five seconds' worth at least, and about twice that at most */
  assert_answer("SELECT count(DISTINCT code), max(offset) FROM frame", "20000,0");
}

TEST(much_code_is_kept_in_full_only_where_it_is_sampled) {
  for (uint64_t id = 1; id <= 3000; id++) make_code(id, id, "filler", id << 12, 4096);
  make_code(4000, 4000, "hot", 0x10, 2);
  make_sample(4001, 0x10);
  make_update(RECORD_CODE_CHANGE, 4002, 4000, 0, text_of("\x90\xc3"));
  make_update(RECORD_CODE_MOVE, 4003, 4000, 0x20, nothing);
  scene_finish();
  assert_answer("SELECT count(*), (SELECT count(*) < 1100 FROM code_version) FROM code", "3001,1");
  assert_answer("SELECT time, version.address, hex(bytes) FROM code_version version"
                " JOIN code ON id = code WHERE name = 'hot' ORDER BY 1",
                "4000,16,9090;4002,16,90C3;4003,32,90C3");
}

TEST(a_sample_takes_under_20_bytes_however_often_we_commit) {
  struct stat before, after;
  uint64_t seed = 1;
  make_code(0, 1, "code", 0x1000, 64);
  scene_commit();
  assert_int_equal(stat(scene.path, &before), 0);
  for (uint64_t i = 1; i <= 4000; i++) {
    make_sample(i * 10 * MILLISECOND + next_random(&seed, MILLISECOND), 0x1000 + i % 64);
    scene_commit();
  }
  assert_int_equal(stat(scene.path, &after), 0);
  assert_in_range(after.st_size - before.st_size, 4000, 4000 * 20);
}

TEST(garbage_is_skipped_and_counted) {
  make_everything(1);
  struct buffer good = scene.records;
  scene.records = (struct buffer){0};
  for (uint64_t round = 0; round < 300; round++) {
    uint64_t seed = round;
    buffer_add(&scene.records, good.data, good.size);
    for (size_t at = 0, size; at < good.size; at += size) {
      size = ((const struct record *)(good.data + at))->size;
      if (next_random(&seed, 3) == 0) /* anything but its size */
        scene.records.data[at + 4 + next_random(&seed, size - 4)] = (char)next_random(&seed, 256);
    }
    scene_commit();
    assert_ok(builder_close_stream(scene.stream));
    assert_ok(builder_open_stream(scene.builder, &scene.stream));
  }
  buffer_free(&good);
  scene_finish();
  assert_answer("SELECT sum(taken != stored + lost + discarded), sum(stored) = (SELECT sum(samples)"
                " FROM tally), sum(stored) = (SELECT sum(count) FROM batch) FROM process",
                "0,1,1");
  assert_answer("SELECT count(*) > 100 FROM note WHERE text GLOB '*made no sense*'", "1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCENE_TEST(a_reused_address_keeps_each_sample_with_its_code),
      SCENE_TEST(moves_and_patches_may_come_in_any_order),
      SCENE_TEST(live_samples_wait_for_late_reports),
      SCENE_TEST(live_samples_wait_for_the_code_of_a_caller_too),
      SCENE_TEST(spans_become_inlined_frames_and_replace_the_stand_in),
      SCENE_TEST(later_records_fill_in_what_was_unknown),
      SCENE_TEST(references_follow_a_patch),
      SCENE_TEST(host_symbols_carve_an_unwind_entry),
      SCENE_TEST(another_file_at_the_path_gives_no_names),
      SCENE_TEST(a_stale_path_is_resolved_through_the_process),
      SCENE_TEST(every_sample_taken_is_accounted_for),
      SCENE_TEST(the_main_thread_has_a_row_without_samples),
      SCENE_TEST(a_rotated_file_stands_alone_and_merges_back),
      SCENE_TEST(rotation_cuts_samples_and_totals_at_one_moment),
      SCENE_TEST(samples_that_wait_past_a_rotation_keep_their_cpu_time),
      SCENE_TEST(dead_code_is_forgotten_without_losing_a_sample),
      SCENE_TEST(much_code_is_kept_in_full_only_where_it_is_sampled),
      SCENE_TEST(a_sample_takes_under_20_bytes_however_often_we_commit),
      SCENE_TEST(garbage_is_skipped_and_counted)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
