/* Fails the first, second, third... allocation or write, until a run meets no fault. Each run must
 * fail cleanly or give the whole answer. make/profile.mk routes the calls here. */
#include "tests/unit/scene.h"

#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

enum fault { FAULT_NONE, FAULT_MEMORY, FAULT_SQLITE_MEMORY, FAULT_WRITE };
static enum fault fault;
static long countdown;
static bool cannot_exchange;

static bool strikes(enum fault kind) {
  if (kind != fault || --countdown != 0) return false;
  errno = kind == FAULT_WRITE ? ENOSPC : ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define WRAP(type, name, parameters, arguments, fails, failure)                                    \
  type __real_##name parameters;                                                                   \
  type __wrap_##name parameters;                                                                   \
  type __wrap_##name parameters { return (fails) ? (failure) : __real_##name arguments; }

WRAP(void *, malloc, (size_t size), (size), strikes(FAULT_MEMORY), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), strikes(FAULT_MEMORY), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), strikes(FAULT_MEMORY), NULL)
WRAP(char *, strdup, (const char *text), (text), strikes(FAULT_MEMORY), NULL)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), strikes(FAULT_MEMORY), NULL)
WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t at), (file, bytes, size, at),
     strikes(FAULT_WRITE), -1)
WRAP(int, renameat, (int a, const char *from, int b, const char *to), (a, from, b, to),
     strikes(FAULT_WRITE), -1)
WRAP(int, renameat2, (int a, const char *from, int b, const char *to, unsigned flags),
     (a, from, b, to, flags), cannot_exchange || strikes(FAULT_WRITE), -1)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */

static sqlite3_mem_methods sqlite_memory;

static void *sqlite_allocate(int size) {
  return strikes(FAULT_SQLITE_MEMORY) ? NULL : sqlite_memory.xMalloc(size);
}

#define WHOLE_ANSWER                                                                               \
  "SELECT (SELECT sum(samples) FROM tally), (SELECT sum(count) FROM batch),"                       \
  " (SELECT count(*) FROM span), (SELECT count(*) FROM source),"                                   \
  " (SELECT count(*) FROM code WHERE name = 'zlibVersion' AND category = 3)"

static vmscope_status record_and_rotate(void) {
  struct builder *builder = NULL;
  struct builder_stream *stream;
  vmscope_status status = builder_create(scene.path, false, &builder);
  if (!status) status = builder_open_stream(builder, &stream);
  if (!status) status = builder_commit(builder);
  if (!status) status = builder_set_note(builder, "key", "text");
  if (!status) status = builder_commit(builder);
  if (!status) status = scene_supply(NULL, builder_add, stream);
  if (!status) status = builder_commit(builder);
  if (status && builder && fault == FAULT_WRITE) assert_int_equal(builder_finish(builder), status);
  if (!status) status = builder_rotate(builder, scene_file("next"), false);
  if (!status) status = builder_finish(builder);
  builder_destroy(builder);
  return status;
}

static vmscope_status build_merge_and_save(void) {
  int64_t built = 0, opened = 0, merged = 0;
  vmscope_status status = analysis_build(scene_supply, NULL, &built);
  if (!status) status = analysis_save(built, scene_file("next"));
  if (!status) status = analysis_open(scene_file("next"), &opened);
  if (!status) status = analysis_merge(built, opened, &merged);
  if (!status) status = analysis_save(merged, scene.path);
  if (built) analysis_close(built);
  if (opened) analysis_close(opened);
  if (merged) analysis_close(merged);
  return status;
}

static void sweep(vmscope_status (*run)(void), enum fault kind, long stride, const char *whole) {
  long failures = 0;
  for (long first = 1; first == 1 || countdown <= 0; first += stride) {
    unlink(scene.path);
    unlink(scene_file("next"));
    countdown = first;
    fault = kind;
    vmscope_status status = run();
    fault = FAULT_NONE;
    failures += status != VMSCOPE_OK;
    if (status && status != (kind == FAULT_WRITE ? VMSCOPE_SYSTEM : VMSCOPE_NO_MEMORY))
      fail_msg("fault %ld: %s", first, vmscope_error());
    if (!status) assert_answer(WHOLE_ANSWER, whole);
    bool exists = access(scene.path, F_OK) == 0;
    if (exists) assert_answer("PRAGMA integrity_check", "ok");
    assert_int_equal(scene_file_count(), exists + (access(scene_file("next"), F_OK) == 0));
  }
  assert_true(failures > 0);
}

static void sweep_all(vmscope_status (*run)(void), const char *whole) {
  builder_destroy(scene.builder);
  scene.builder = NULL;
  make_everything(1);
  sweep(run, FAULT_MEMORY, 1, whole);
  sweep(run, FAULT_SQLITE_MEMORY, 97, whole); /* SQLite makes thousands */
  sweep(run, FAULT_WRITE, 1, whole);
}

TEST(recording_survives_every_fault) {
  sweep_all(record_and_rotate, "6,6,1,1,1");
  cannot_exchange = true;
  sweep(record_and_rotate, FAULT_WRITE, 1, "6,6,1,1,1");
  cannot_exchange = false;
}

TEST(saving_survives_every_fault) { sweep_all(build_merge_and_save, "12,12,1,1,1"); }

int main(void) {
  sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
  sqlite3_mem_methods failing = sqlite_memory;
  failing.xMalloc = sqlite_allocate;
  sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
  const struct CMUnitTest tests[] = {SCENE_TEST(recording_survives_every_fault),
                                     SCENE_TEST(saving_survives_every_fault)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
