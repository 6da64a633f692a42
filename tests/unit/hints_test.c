/* When a profile says which VM a program seems to be, and what it then advises. */
#include "tests/unit/scene.h"
#include "tests/unit/story.h"

#include <stdio.h>

enum { LIBRARY_SIZE = 0x100000, FOREIGN = 0x7000000 };

static struct story story;
static uint64_t library_count;

static void add_library(const char *path) {
  uint64_t start = ++library_count * LIBRARY_SIZE;
  STORY_ADD(&story, RECORD_LIBRARY, record_library, (.start = start, start + LIBRARY_SIZE, start),
            path, "", "", NULL);
}

static void begin(uint32_t pid, const char *program) {
  library_count = 0;
  story_begin(&story, pid, program);
  add_library(program);
}

/* Of 100 samples, the others are in the program's own file. */
static void end_with(unsigned unknown) {
  STORY_SAMPLES(&story, unknown, {FOREIGN, 0, FRAME_ADDRESS, 0});
  STORY_SAMPLES(&story, 100 - unknown, {LIBRARY_SIZE, 0, FRAME_ADDRESS, 0});
  story_add_totals(&story);
  assert_ok(story_supply(&story, builder_add, scene.stream));
  assert_ok(builder_close_stream(scene.stream));
  assert_ok(builder_open_stream(scene.builder, &scene.stream));
}

static void add_remark(enum record_kind kind, const char *key) {
  story_add(&story, kind, &(struct record){0}, sizeof(struct record), key, "Text.", NULL);
}

/* The hints of a view, with | after each. Valid until the next call. */
static const char *hints_of(const char *query) {
  int64_t profile;
  vmscope_rows *rows;
  const char *note;
  assert_ok(builder_commit(scene.builder));
  assert_ok(analysis_open(scene.path, &profile));
  assert_ok(analysis_view(profile, query, &rows));
  buffer_reset(&scene.answer);
  for (size_t i = 0; (note = vmscope_rows_note(rows, i)); i++)
    if (strncmp(note, "In ", 3) == 0) buffer_format(&scene.answer, "%s|", note);
  vmscope_rows_free(rows);
  assert_ok(analysis_close(profile));
  return buffer_string(&scene.answer);
}

static void assert_hint(const char *query, const char *part) {
  const char *hints = hints_of(query);
  if (!strstr(hints, part)) fail_msg("'%s' lacks '%s'", hints, part);
}

TEST(nothing_is_said_up_to_five_percent) {
  begin(1, "racket");
  end_with(5);
  assert_string_equal(hints_of("info"), "");
  assert_string_equal(hints_of("functions?category=unknown"), "");
  begin(2, "racket");
  end_with(7);
  static const char *const views[] = {"info", "categories", "functions", "code"};
  for (size_t i = 0; i < sizeof views / sizeof *views; i++)
    assert_string_equal(hints_of(views[i]),
                        "In racket, 6% of the time is in unknown code. This seems to be Racket. It "
                        "cannot announce its code, so for the names of functions use `raco "
                        "profile`.|");
  assert_string_equal(hints_of("info?process=1"), "");
}

TEST(each_program_gets_its_own_sentence_and_the_neediest_comes_first) {
  begin(1, "mono-sgen");
  end_with(30);
  begin(2, "fine");
  end_with(2);
  begin(3, "mystery");
  end_with(60);
  assert_hint("info", "turn that on.|In mono-sgen, 30% of the time");
  assert_hint("info", "In mystery, 60% of the time is in unknown code. It runs generated code, "
                      "from no VM that vmscope recognises.");
  assert_null(strstr(hints_of("info"), "fine"));
}

TEST(each_vm_is_known_from_outside_by_its_files) {
  static const char *const cases[][2] = {{"libjvm.so", "a JVM. vmscope learns more from inside"},
                                         {"libjvm.so", "Compiler.perfmap"},
                                         {"libcoreclr.so", "DOTNET_PerfMapEnabled=3"},
                                         {"libjulia-internal.so.1.12", "ENABLE_JITPROFILING=1"},
                                         {"libruby.so.4.0", "--yjit-perf"},
                                         {"libnode.so.108", "--perf-prof"},
                                         {"beam.smp", "+JPperf"},
                                         {"php8.2", "opcache.jit_debug"},
                                         {"libluajit-5.1.so.2", "LuaJIT. vmscope learns"},
                                         {"libpypy3.9-c.so", "PyPy. vmscope learns"},
                                         {"sbcl", "SBCL. vmscope learns"},
                                         {"libPharoVMCore.so", "Smalltalk VM. vmscope learns"},
                                         {"libmonosgen-2.0.so.1", "--jitmap"},
                                         {"wasmtime", "--profile=perfmap"}};
  for (uint32_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char query[32];
    begin(i + 1, "program");
    add_library("libpcre2-8.so.0");
    add_library(cases[i][0]);
    story.totals.triggers = TRIGGER_PERF;
    end_with(50);
    (void)snprintf(query, sizeof query, "info?process=%u", i + 1);
    assert_hint(query, cases[i][1]);
  }
}

TEST(a_hosts_note_is_neither_repeated_nor_contradicted) {
  begin(1, "node");
  end_with(50);
  assert_hint("info?process=1", "Node. vmscope could not enter this build of it. It names its");
  begin(2, "node");
  add_remark(RECORD_PROPERTY, "vm");
  add_remark(RECORD_NOTE, "switches");
  end_with(50);
  assert_string_equal(hints_of("info?process=2"),
                      "In node, 50% of the time is in unknown code. This seems to be Node.|");
  begin(3, "node");
  add_remark(RECORD_PROPERTY, "vm");
  end_with(50);
  assert_hint("info?process=3", "Node. That code was not announced");
}

TEST(an_interpreter_is_named_only_without_its_host) {
  begin(1, "python3.11");
  end_with(0);
  assert_hint("info?process=1", "This seems to be CPython.");
  begin(2, "python3.11");
  add_remark(RECORD_PROPERTY, "vm");
  end_with(0);
  assert_string_equal(hints_of("info?process=2"), "");
}

TEST(a_library_is_blamed_only_if_it_is_seen_to_run) {
  begin(1, "program");
  add_library("libpcre2-8.so.0");
  add_library("/lib/vmscope/hosts/luajit.so");
  end_with(50);
  assert_hint("info", "no VM that vmscope recognises");
  begin(2, "luajit");
  add_library("libpcre2-8.so.0");
  add_remark(RECORD_PROPERTY, "vm");
  STORY_SAMPLES(&story, 50, {FOREIGN, 0, FRAME_ADDRESS, 0},
                {2 * LIBRARY_SIZE + 1, 0, FRAME_ADDRESS, FRAME_RETURN});
  end_with(0);
  assert_hint("info?process=2", "This seems to be PCRE2's JIT. It cannot announce");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCENE_TEST(nothing_is_said_up_to_five_percent),
      SCENE_TEST(each_program_gets_its_own_sentence_and_the_neediest_comes_first),
      SCENE_TEST(each_vm_is_known_from_outside_by_its_files),
      SCENE_TEST(a_hosts_note_is_neither_repeated_nor_contradicted),
      SCENE_TEST(an_interpreter_is_named_only_without_its_host),
      SCENE_TEST(a_library_is_blamed_only_if_it_is_seen_to_run)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
