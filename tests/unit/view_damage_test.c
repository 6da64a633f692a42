/* Whatever a profile's tables hold, and whenever memory runs out, every view gives a sane table or
 * an error. */
#include "analysis/profile/profile.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "tests/unit/view_example.h"

#include <stdlib.h>

/* Changes the example behind the back of its views. False if a constraint forbade it. */
static bool damage(const char *sql) {
  struct profile *profile;
  assert_int_equal(profile_acquire(example, &profile), VMSCOPE_OK);
  if (profile->cache) profile->free_cache(profile->cache);
  profile->cache = NULL;
  sqlite3_exec(profile->database, "PRAGMA query_only = 0", NULL, NULL, NULL);
  int outcome = sqlite3_exec(profile->database, sql, NULL, NULL, NULL);
  if (outcome && outcome != SQLITE_CONSTRAINT && outcome != SQLITE_MISMATCH)
    fail_msg("%s: %s", sql, sqlite3_errmsg(profile->database));
  profile_release(profile);
  return outcome == SQLITE_OK;
}

struct crawl {
  struct map seen;
  bool strict; /* every key must open */
};

static bool is_key(const char *column) {
  return strlen(column) >= 3 && strcmp(column + strlen(column) - 3, "key") == 0;
}

/* Opens a view, checks its cells, and follows its keys `depth` levels down. */
static void open_all(struct crawl *crawl, const char *query, int depth) {
  uint64_t hash = hash_bytes(0, query, strlen(query));
  if (map_get(&crawl->seen, hash)) return;
  assert_true(map_put(&crawl->seen, hash, 1));
  vmscope_rows *rows;
  vmscope_status status = analysis_view(example, query, &rows);
  if (status && (crawl->strict || status == VMSCOPE_NO_MEMORY))
    fail_msg("%s: %s", query, vmscope_error());
  if (status) return;
  const char *name;
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++)
    for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
      vmscope_value value = vmscope_rows_value(rows, row, column);
      if (!strcmp(name, "self_percent") && value.type != VMSCOPE_NOTHING &&
          !(value.type == VMSCOPE_DOUBLE && value.as.real >= 0 && value.as.real <= 100))
        fail_msg("%s: row %zu has no sane share", query, row);
      if (depth && is_key(name) && value.type == VMSCOPE_STRING)
        open_all(crawl, value.as.data, depth - 1);
    }
  vmscope_rows_free(rows);
}

/* Returns how many views it opened. */
static size_t crawl_views(bool strict, int depth) {
  static const char *const needy[] = {"callers", "callees", "source",
                                      "code-at", "regions", "stack"};
  struct crawl crawl = {.strict = strict};
  vmscope_rows *views;
  assert_int_equal(analysis_views(&views), VMSCOPE_OK);
  for (size_t row = 0; row < vmscope_rows_count(views); row++) {
    const char *name = vmscope_rows_value(views, row, 0).as.data;
    bool stands_alone = true;
    for (size_t i = 0; i < sizeof needy / sizeof *needy; i++)
      stands_alone &= !!strcmp(name, needy[i]);
    if (stands_alone) open_all(&crawl, name, depth);
  }
  vmscope_rows_free(views);
  open_all(&crawl, "regions?code=outer&name=e&from=0.001", 0);
  open_all(&crawl, "family?code=2&label=route=/a", 0);
  if (analysis_stack_at(example, TRACE_12 + 8, &views) == VMSCOPE_OK) vmscope_rows_free(views);
  size_t count = crawl.seen.count;
  map_free(&crawl.seen);
  return count;
}

TEST(every_key_of_a_sound_profile_opens) { assert_true(crawl_views(true, 3) > 150); }

TEST(cycles_are_cut) {
  assert_true(damage("UPDATE stack SET caller = id + 1 WHERE caller IS NULL;"
                     "UPDATE code SET parent = 3 WHERE id = 1"));
  assert_view("functions?order=total&limit=1", "name total", "main 85");
  assert_view("family?code=1&limit=1", "total", "60");
  crawl_views(true, 1);
}

TEST(dangling_ids_count_as_unknown) {
  assert_true(damage("DELETE FROM frame"));
  assert_view("functions", "name self total", "(unknown) 90 90");
  assert_view("lines", "name self", "(no line) 90");
}

TEST(sparse_ids_are_no_burden) {
  assert_true(damage("UPDATE stack SET id = id << 50, caller = caller << 50;"
                     "UPDATE tally SET stack = stack << 50"));
  assert_view("functions?limit=2", "name self", "outer 35|inner 30");
}

TEST(what_cannot_be_true_is_an_error) {
  assert_true(damage("UPDATE batch SET samples = substr(samples, 1, length(samples) - 1)"));
  assert_contains(view_error("timeline", VMSCOPE_BAD_FILE), "damaged");
  assert_view("categories?limit=1", "self", "60");
  assert_true(
      damage("WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n LIMIT 70000)"
             " INSERT INTO stack SELECT i, i - 1, 1 FROM n"));
  assert_contains(view_error("tree", VMSCOPE_BAD_FILE), "too deep");
  assert_true(damage("UPDATE tally SET weight = 9223372036854775807"));
  assert_contains(view_error("categories", VMSCOPE_BAD_FILE), "too large");
}

/* "UPDATE table SET column = " for every column, each ending in NUL. */
static int add_update(void *updates, int count, char **values, char **names) {
  (void)count, (void)names;
  buffer_add(updates, values[0], strlen(values[0]) + 1);
  return 0;
}

TEST(any_column_may_hold_anything) {
  static const char *const values[] = {"NULL",  "0",    "1",   "-1",          "9223372036854775807",
                                       "1e300", "'%n'", "x''", "x'81ff80ff'", "2147483647"};
  struct buffer updates = {0};
  struct buffer sql = {0};
  struct profile *profile;
  assert_int_equal(profile_acquire(example, &profile), VMSCOPE_OK);
  assert_int_equal(
      sqlite3_exec(
          profile->database,
          "SELECT format('UPDATE OR REPLACE %s SET \"%s\" = ', t.name, c.name)"
          " FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'",
          add_update, &updates, NULL),
      SQLITE_OK);
  profile_release(profile);
  size_t done = 0;
  for (const char *update = updates.data; update < updates.data + updates.size;
       update += strlen(update) + 1)
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
      buffer_reset(&sql);
      buffer_format(&sql, "BEGIN; %s%s", update, values[i]);
      if (damage(buffer_string(&sql))) done += crawl_views(false, 1) > 0;
      assert_true(damage("ROLLBACK"));
    }
  assert_true(done > 800);
  buffer_free(&updates);
  buffer_free(&sql);
}

static long allocations_until_failure = -1;

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
  return allocations_until_failure-- == 0 ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *block, size_t size) {
  return allocations_until_failure-- == 0 ? NULL : __real_realloc(block, size);
}

/* Fails the first allocation, then the second and so on, each time with nothing loaded. */
static void sweep_allocations(const char *query) {
  char *expected = strdup(view_as_text(query, "key"));
  for (long passing = 0;; passing++) {
    vmscope_rows *rows;
    assert_true(damage(""));
    allocations_until_failure = passing;
    vmscope_status status = analysis_view(example, query, &rows);
    bool met = allocations_until_failure < 0;
    allocations_until_failure = -1;
    if (status && status != VMSCOPE_NO_MEMORY) fail_msg("%s: %s", query, vmscope_error());
    assert_string_equal(status ? view_as_text(query, "key") : rows_as_text(rows, "key"), expected);
    if (met) continue;
    assert_true(passing > 20);
    break;
  }
  free(expected);
}

TEST(running_out_of_memory_is_an_error_that_passes) {
  static const char *const queries[] = {"categories?name=e&from=0.01&label=route=/a&thread=main",
                                        "labels",
                                        "processes",
                                        "libraries",
                                        "code?library=view",
                                        "functions",
                                        "callers?function=fib",
                                        "lines",
                                        "allocations",
                                        "source?function=outer",
                                        "code-at?function=outer&line=7",
                                        "match?text=outer",
                                        "instructions?code=example_loop&fold=1",
                                        "mixed?code=1",
                                        "regions?code=1",
                                        "prologs",
                                        "tree",
                                        "inverted-tree",
                                        "family?code=2",
                                        "aborts",
                                        "events",
                                        "mappings",
                                        "histogram",
                                        "timeline",
                                        "samples",
                                        "stack?id=3"};
  for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) sweep_allocations(queries[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EXAMPLE(every_key_of_a_sound_profile_opens),
      ON_EXAMPLE(cycles_are_cut),
      ON_EXAMPLE(dangling_ids_count_as_unknown),
      ON_EXAMPLE(sparse_ids_are_no_burden),
      ON_EXAMPLE(what_cannot_be_true_is_an_error),
      ON_EXAMPLE(any_column_may_hold_anything),
      ON_EXAMPLE(running_out_of_memory_is_an_error_that_passes),
  };
  return cmocka_run_group_tests_name("views of damaged profiles", tests, NULL, NULL);
}
