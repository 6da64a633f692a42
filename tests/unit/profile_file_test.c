/* The profile as a file: where it may be written, who may read it meanwhile, and what is refused.
 */
#include "tests/unit/scene.h"

#include "analysis/profile/format.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define STORED "SELECT sum(stored) FROM process"

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "we");
  assert_non_null(file);
  assert_true(fputs(text, file) >= 0 && fclose(file) == 0);
}

/* As any other program would. */
static void run_sql(const char *path, const char *sql) {
  sqlite3 *database;
  assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
  if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
    fail_msg("%s", sqlite3_errmsg(database));
  sqlite3_close(database);
}

static int64_t build(uint32_t pid) {
  int64_t profile;
  make_everything(pid);
  assert_ok(analysis_build(scene_supply, NULL, &profile));
  buffer_reset(&scene.records);
  return profile;
}

static const char *fresh_profile(void) {
  const char *path = scene_file("fresh");
  int64_t profile = build(1);
  unlink(path);
  assert_ok(analysis_save(profile, path));
  assert_ok(analysis_close(profile));
  return path;
}

static void assert_refused(const char *path, const char *reason) {
  int64_t profile;
  assert_int_not_equal(analysis_open(path, &profile), VMSCOPE_OK);
  if (!strstr(vmscope_error(), reason) || !strstr(vmscope_error(), path))
    fail_msg("\"%s\" does not say \"%s\"", vmscope_error(), reason);
}

TEST(bad_files_are_refused_with_the_cause) {
  const char *path = scene.path;
  assert_refused(path, "No such file");
  assert_refused(scene.directory, "directory");
  assert_int_equal(mkfifo(scene_file("pipe"), 0600), 0);
  assert_refused(scene_file("pipe"), "not a regular file");
  write_file(path, "");
  assert_refused(path, "empty");
  run_sql(path, "CREATE TABLE mine (x)");
  assert_refused(path, "another SQLite database");
  write_file(path, "hello");
  assert_refused(path, "not a vmscope profile");
  for (off_t size = 10; size < 100000; size *= 9) {
    assert_int_equal(truncate(path = fresh_profile(), size), 0);
    assert_refused(path, "cut short");
  }
  run_sql(path = fresh_profile(), "PRAGMA user_version = 5");
  assert_refused(path, "newer version");
  run_sql(path = fresh_profile(), "DROP VIEW vmscope_samples; ALTER TABLE tally DROP landed;"
                                  "ALTER TABLE tally DROP uncertain");
  assert_refused(path, "\"tally\" is missing or altered");
  run_sql(path, "PRAGMA user_version = 2; ALTER TABLE tally ADD landed AS (1)");
  assert_refused(path, "\"tally\" is missing or altered");
  run_sql(path = fresh_profile(),
          "DROP TABLE stack; CREATE VIEW stack AS SELECT 1 AS id, 1 AS caller, 1 AS frame");
  assert_refused(path, "\"stack\" is missing or altered");
  run_sql(path = fresh_profile(),
          "DROP TABLE stack; CREATE TABLE stack (id, caller, frame AS (1))");
  assert_refused(path, "\"stack\" is missing or altered");
  run_sql(path = fresh_profile(),
          "DROP TABLE stack; CREATE VIRTUAL TABLE stack USING rtree(id, caller, frame)");
  assert_refused(path, "damaged");
  int file = open(path = fresh_profile(), O_WRONLY | O_CLOEXEC);
  assert_int_equal(pwrite(file, "garbage!", 8, 4096), 8);
  close(file);
  assert_refused(path, "damaged");
}

TEST(a_users_own_additions_do_no_harm) {
  const char *path = fresh_profile();
  run_sql(path, "CREATE TABLE mine AS SELECT * FROM vmscope_samples JOIN vmscope_stacks USING"
                " (stack) JOIN vmscope_processes USING (process) JOIN vmscope_notes USING (process)"
                " LEFT JOIN vmscope_labels USING (labels); PRAGMA journal_mode = WAL");
  assert_string_equal(
      ask_file(path,
               "SELECT category, sum(samples), max(function), max(value) FROM mine GROUP BY 1"),
      "gc,2,zlibVersion,/;jit,3,odd,;unknown,1,,");
}

static void free_the_path(void) {
  builder_destroy(scene.builder);
  scene.builder = NULL;
}

TEST(saving_replaces_only_a_profile) {
  int64_t profile = build(1);
  const char *odd = scene_file("file:a b?mode=ro é");
  assert_ok(analysis_save(profile, odd));
  assert_ok(analysis_save(profile, odd));
  assert_string_equal(ask_file(odd, STORED), "6");
  struct stat status;
  assert_true(stat(odd, &status) == 0 && (status.st_mode & 0777) == 0600);
  assert_int_equal(analysis_save(profile, scene.path), VMSCOPE_SYSTEM); /* it is being recorded */
  write_file(scene.path, "precious");
  assert_int_equal(builder_commit(scene.builder), VMSCOPE_INVALID);
  free_the_path();
  assert_int_equal(analysis_save(profile, scene.path), VMSCOPE_INVALID);
  assert_true(stat(scene.path, &status) == 0 && status.st_size == 8);
  assert_int_equal(symlink("target", scene_file("link")), 0);
  assert_ok(analysis_save(profile, scene_file("link")));
  assert_string_equal(ask_file(scene_file("target"), STORED), "6");
  assert_int_equal(analysis_save(profile, scene_file("missing/file")), VMSCOPE_SYSTEM);
  assert_ok(analysis_close(profile));
  assert_int_equal(analysis_close(profile), VMSCOPE_NOT_FOUND);
}

TEST(an_open_profile_holds_no_descriptor) {
  int lowest = dup(0);
  close(lowest);
  int64_t built = build(1), opened;
  assert_ok(analysis_open(fresh_profile(), &opened));
  for (int i = 0; i < 4; i++) assert_int_equal(fcntl(lowest + i, F_GETFD), -1);
  assert_ok(analysis_close(built) | analysis_close(opened));
}

TEST(readers_neither_see_changes_nor_stop_the_writer) {
  make_everything(1);
  scene_commit();
  sqlite3 *reader;
  sqlite3_stmt *statement;
  assert_int_equal(sqlite3_open(scene.path, &reader), SQLITE_OK);
  assert_int_equal(sqlite3_exec(reader, "BEGIN; SELECT * FROM note", NULL, NULL, NULL), SQLITE_OK);
  for (uint64_t i = 0; i < 5; i++) {
    make_sample(100 + i, 1);
    scene_commit();
    if (i == 2) assert_int_equal(rename(scene.path, scene_file("moved")), 0);
  }
  assert_int_equal(sqlite3_prepare_v2(reader, STORED, -1, &statement, NULL), SQLITE_OK);
  assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
  assert_int_equal(sqlite3_column_int(statement, 0), 6);
  sqlite3_finalize(statement);
  sqlite3_close(reader);
  assert_string_equal(ask_file(scene_file("moved"), STORED), "9");
  assert_answer(STORED, "11");
  builder_destroy(scene.builder);
  scene.builder = NULL;
  assert_int_equal(scene_file_count(), 2);
}

TEST(a_slow_copy_is_not_torn) {
  for (int i = 0; i < 3; i++) {
    make_sample(1, 1);
    scene_commit();
  }
  int file = open(scene.path, O_RDONLY | O_CLOEXEC);
  char before[100], after[100]; /* the header counts every change */
  assert_int_equal(pread(file, before, sizeof before, 0), sizeof before);
  for (int i = 0; i < 3; i++) {
    make_sample(2, 1);
    scene_commit();
  }
  assert_int_equal(pread(file, after, sizeof after, 0), sizeof after);
  close(file);
  assert_memory_equal(before, after, sizeof before);
  assert_answer(STORED, "6");
}

TEST(a_file_too_large_to_copy_stays_as_it_was_opened) {
  static char text[8 << 20];
  memset(text, 'x', sizeof text - 1);
  for (char key[] = "a"; key[0] < 'f'; key[0]++)
    assert_ok(builder_set_note(scene.builder, key, "%s", text));
  make_sample(1, 1);
  scene_commit();
  int64_t profile;
  assert_ok(analysis_open(scene.path, &profile));
  for (int i = 0; i < 3; i++) {
    make_sample(2, 1);
    scene_commit();
  }
  assert_string_equal(ask_handle(profile, STORED), "1");
  assert_ok(analysis_close(profile));
  assert_answer(STORED, "4");
}

#define CONSISTENT                                                                                 \
  "SELECT sum(samples) = (" STORED "), sum(samples) = (SELECT sum(count) FROM batch) FROM tally"

TEST(the_file_is_whole_whenever_its_writer_is_killed) {
  free_the_path();
  for (unsigned round = 0; round < 25; round++) {
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t writer = fork();
    if (writer == 0) {
      alarm(20);
      assert_ok(builder_create(scene.path, false, &scene.builder));
      assert_ok(builder_open_stream(scene.builder, &scene.stream));
      for (uint64_t i = 1;; i++) {
        make_sample(i, i * 7919 % 5000);
        if (i % 200 == 0) scene_commit();
        if (i == 200) close(ready[1]);
      }
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 0);
    close(ready[0]);
    if (round % 2) assert_answer(CONSISTENT, "1,1");
    usleep(round * 317);
    assert_true(kill(writer, SIGKILL) == 0 && waitpid(writer, NULL, 0) == writer);
    assert_answer(CONSISTENT, "1,1");
  }
}

TEST(merging_shares_what_is_equal) {
  int64_t first = build(1), second = build(2), both;
  assert_ok(analysis_merge(first, second, &both));
  assert_ok(analysis_close(first) | analysis_close(second));
  free_the_path();
  assert_ok(analysis_save(both, scene.path));
  assert_ok(analysis_close(both));
  assert_answer(CONSISTENT, "1,1");
  assert_answer("SELECT (SELECT count(*) FROM library), (SELECT count(*) FROM source),"
                " (SELECT count(*) FROM label), count(*) FROM process",
                "1,1,2,2");
  assert_answer("SELECT name, count(*) FROM code GROUP BY 1", "trace,2;zlibVersion,1");
  assert_answer(LEAVES, ",,2;,66,2;trace,0,2;trace,3,4;zlibVersion,0,2");
  assert_answer("SELECT count(*), count(DISTINCT name) FROM function", "4,4");
  assert_answer(
      "SELECT pid, function.name FROM span JOIN code ON code.id = code JOIN process ON"
      " process.id = process JOIN function ON function.id = unicode(substr(positions, 4))",
      "1,odd;2,even");
  /* The second number of a batch is the tally of its first sample. */
  assert_answer("SELECT thread.process = batch.process FROM batch JOIN tally ON tally.id ="
                " unicode(substr(batch.samples, 2, 1)) JOIN thread ON thread.id = thread",
                "1;1");
}

int main(void) {
  const struct CMUnitTest tests[] = {SCENE_TEST(bad_files_are_refused_with_the_cause),
                                     SCENE_TEST(a_users_own_additions_do_no_harm),
                                     SCENE_TEST(saving_replaces_only_a_profile),
                                     SCENE_TEST(an_open_profile_holds_no_descriptor),
                                     SCENE_TEST(readers_neither_see_changes_nor_stop_the_writer),
                                     SCENE_TEST(a_slow_copy_is_not_torn),
                                     SCENE_TEST(a_file_too_large_to_copy_stays_as_it_was_opened),
                                     SCENE_TEST(the_file_is_whole_whenever_its_writer_is_killed),
                                     SCENE_TEST(merging_shares_what_is_equal)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
