/* A profile that is a sound database with nonsense in its cells, through merging and every view.
 * Damage to a file's bytes seldom gets past SQLite to these. The input is a list of edits. */
#include "tests/fuzz/support.h"

#include <sqlite3.h>

enum { MOST_EDITS = 8 };

struct edit {
  uint8_t column; /* among those of all tables */
  uint8_t rows;   /* a bit for each row, repeating */
  uint8_t type, size;
  uint8_t value[12];
};

static struct buffer statements; /* sqlite3_mprintf's strings: an UPDATE for each column */

static sqlite3 *open_copy(void) {
  sqlite3 *database;
  struct text file = example_file();
  fuzz_write_file(fuzz_scratch_path(), file.data, file.size);
  REQUIRE(sqlite3_open(fuzz_scratch_path(), &database) == SQLITE_OK);
  sqlite3_exec(database, "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY", 0, 0, 0);
  return database;
}

static int add_statement(void *unused, int count, char **values, char **names) {
  (void)unused, (void)count, (void)names;
  char *sql = sqlite3_mprintf("UPDATE OR IGNORE \"%w\" SET \"%w\" = ?1 WHERE is_chosen()",
                              values[0], values[1]);
  struct edit seed = {(uint8_t)(statements.size / sizeof sql), 1, 0, 0, {3}};
  fuzz_add_seed(&seed, sizeof seed);
  buffer_add(&statements, &sql, sizeof sql);
  return 0;
}

void fuzz_prepare(void) {
  sqlite3 *database = open_copy();
  REQUIRE(sqlite3_exec(database,
                       "SELECT s.name, c.name FROM sqlite_schema s, pragma_table_info(s.name) c"
                       " WHERE s.type = 'table'",
                       add_statement, NULL, NULL) == SQLITE_OK);
  sqlite3_close(database);
}

static void is_chosen(sqlite3_context *context, int count, sqlite3_value **values) {
  (void)count, (void)values;
  uint8_t *rows = sqlite3_user_data(context);
  sqlite3_result_int(context, *rows & 1);
  *rows = (uint8_t)(*rows >> 1 | *rows << 7);
}

static void bind_value(sqlite3_stmt *statement, const struct edit *edit) {
  int64_t integer;
  memcpy(&integer, edit->value, sizeof integer);
  int size = edit->size % (int)(sizeof edit->value + 1);
  switch (edit->type % 7) {
  case 0: sqlite3_bind_int64(statement, 1, (int8_t)edit->value[0]); break;
  case 1: sqlite3_bind_int64(statement, 1, integer); break;
  case 2: sqlite3_bind_int64(statement, 1, INT64_MAX >> edit->size % 64); break;
  case 3: sqlite3_bind_double(statement, 1, (double)integer * 1e100); break;
  case 4: sqlite3_bind_blob(statement, 1, edit->value, size, SQLITE_STATIC); break;
  case 5: sqlite3_bind_text(statement, 1, (const char *)edit->value, size, SQLITE_STATIC); break;
  default: sqlite3_bind_null(statement, 1);
  }
}

static void apply(sqlite3 *database, struct edit edit) {
  const char *sql = ((char **)statements.data)[edit.column % (statements.size / sizeof sql)];
  sqlite3_stmt *statement;
  sqlite3_create_function(database, "is_chosen", 0, SQLITE_UTF8, &edit.rows, is_chosen, NULL, NULL);
  REQUIRE(sqlite3_prepare_v2(database, sql, -1, &statement, NULL) == SQLITE_OK);
  bind_value(statement, &edit);
  sqlite3_step(statement);
  sqlite3_finalize(statement);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sqlite3 *database = open_copy();
  struct cursor input = cursor_over(data, size);
  struct edit edit;
  for (int i = 0; i < MOST_EDITS && cursor_read(&input, &edit, sizeof edit); i++)
    apply(database, edit);
  sqlite3_close(database);

  int64_t profile, merged;
  if (analysis_open(fuzz_scratch_path(), &profile) != VMSCOPE_OK) return 0;
  fuzz_explore(profile);
  if (analysis_merge(example_profile(), profile, &merged) == VMSCOPE_OK) analysis_close(merged);
  analysis_close(profile);
  return 0;
}
