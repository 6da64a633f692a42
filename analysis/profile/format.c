#include "analysis/profile/format.h"

#include "protocol/base/embed.h"
#include "protocol/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

EMBED(profile_tables_sql, "analysis/profile/schema.sql");
EMBED(profile_views_sql, "analysis/profile/stable_views.sql");

/* From SQLite's file format: offsets in the header, and the bytes that a reader locks. */
enum { AT_PAGE_SIZE = 16, AT_PAGE_COUNT = 28, AT_VERSION = 60, AT_APPLICATION_ID = 68 };
enum { LOCK_START = 0x40000002, LOCK_SIZE = 510 };
static const char magic[] = "SQLite format 3";

static uint32_t big_endian(const unsigned char *bytes, size_t size) {
  uint32_t value = 0;
  while (size--) value = value << 8 | *bytes++;
  return value;
}

bool format_is_ours(const unsigned char *header, size_t size) {
  return size >= AT_APPLICATION_ID + 4 && memcmp(header, magic, sizeof magic) == 0 &&
         big_endian(header + AT_APPLICATION_ID, 4) == FORMAT_APPLICATION_ID;
}

vmscope_status format_check_header(const unsigned char *file, uint64_t size, const char *name) {
  if (memcmp(file, magic, size < sizeof magic ? size : sizeof magic) != 0)
    return error_set(VMSCOPE_BAD_FILE, "%s is not a vmscope profile", name);
  if (size < FORMAT_HEADER_SIZE)
    return error_set(VMSCOPE_BAD_FILE, "%s is cut short: it has only %" PRIu64 " bytes", name,
                     size);
  if (!format_is_ours(file, size))
    return error_set(VMSCOPE_BAD_FILE, "%s is not a vmscope profile, but another SQLite database",
                     name);
  uint32_t version = big_endian(file + AT_VERSION, 4);
  if (version > FORMAT_VERSION)
    return error_set(VMSCOPE_BAD_FILE,
                     "%s is from a newer version of vmscope (format %" PRIu32
                     "; this one reads format %d): upgrade to open it",
                     name, version, FORMAT_VERSION);
  if (!version) return format_error(SQLITE_CORRUPT, name);
  uint64_t page_size = big_endian(file + AT_PAGE_SIZE, 2);
  uint64_t whole = (page_size == 1 ? 65536 : page_size) * big_endian(file + AT_PAGE_COUNT, 4);
  if (size < whole)
    return error_set(VMSCOPE_BAD_FILE,
                     "%s is cut short: it has %" PRIu64 " of its %" PRIu64 " bytes", name, size,
                     whole);
  return VMSCOPE_OK;
}

vmscope_status format_error(int result, const char *name) {
  if ((result & 0xff) == SQLITE_NOMEM || result == SQLITE_IOERR_NOMEM) return error_no_memory();
  return error_set(VMSCOPE_BAD_FILE, "%s is damaged: %s", name, sqlite3_errstr(result));
}

int format_connect(const char *vfs, sqlite3 **database) {
  static const struct {
    int option, value;
  } settings[] = {{SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
                  {SQLITE_DBCONFIG_ENABLE_TRIGGER, 0},
                  {SQLITE_DBCONFIG_ENABLE_VIEW, 0}};
  int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  int result = sqlite3_open_v2(vfs ? "profile" : ":memory:", database, flags, vfs);
  for (size_t i = 0; result == SQLITE_OK && i < sizeof settings / sizeof *settings; i++)
    result = sqlite3_db_config(*database, settings[i].option, settings[i].value, NULL);
  if (result != SQLITE_OK) return result;
  return sqlite3_exec(*database,
                      "PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON;"
                      "PRAGMA ignore_check_constraints = ON",
                      NULL, NULL, NULL);
}

int format_create(sqlite3 *database) {
  char marks[256];
  (void)snprintf(marks, sizeof marks,
                 "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"
                 "BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d",
                 FORMAT_APPLICATION_ID, FORMAT_VERSION);
  const char *scripts[] = {marks, profile_tables_sql, profile_views_sql, "COMMIT"};
  int result = SQLITE_OK;
  for (size_t i = 0; result == SQLITE_OK && i < sizeof scripts / sizeof *scripts; i++)
    result = sqlite3_exec(database, scripts[i], NULL, NULL, NULL);
  return result;
}

/* Appends the names of a table's columns, and which of them are computed. A view gives nothing. */
static int add_shape(sqlite3 *database, const char *table, struct buffer *shape) {
  enum { COLUMN_NAME = 1, COLUMN_HIDDEN = 6 };
  int result =
      sqlite3_table_column_metadata(database, "main", table, NULL, NULL, NULL, NULL, NULL, NULL);
  if (result != SQLITE_OK) return result == SQLITE_ERROR ? SQLITE_OK : result;
  char text[128];
  (void)snprintf(text, sizeof text, "PRAGMA main.table_xinfo(%s)", table);
  sqlite3_stmt *statement;
  result = sqlite3_prepare_v2(database, text, -1, &statement, NULL);
  if (result != SQLITE_OK) return result;
  while (sqlite3_step(statement) == SQLITE_ROW) {
    const char *name = (const char *)sqlite3_column_text(statement, COLUMN_NAME);
    if (!name) shape->failed = true;
    buffer_format(shape, "%s %d\n", name ? name : "", sqlite3_column_int(statement, COLUMN_HIDDEN));
  }
  result = sqlite3_finalize(statement);
  return shape->failed ? SQLITE_NOMEM : result;
}

/* Sets `same`, and returns an SQLite status. */
static int compare_table(sqlite3 *expected, sqlite3 *database, const char *table, uint32_t version,
                         bool *same) {
  struct buffer wanted = {0}, found = {0};
  int result = table ? add_shape(expected, table, &wanted) : SQLITE_NOMEM;
  if (result == SQLITE_OK) result = add_shape(database, table, &found);
  /* A later release may add columns at the end without changing the format's version. */
  *same =
      wanted.size && found.size >= wanted.size && memcmp(found.data, wanted.data, wanted.size) == 0;
  if (version < 3 && table && strcmp(table, "tally") == 0) {
    buffer_add_string(&found, "landed 0\nuncertain 0\n");
    *same |= wanted.size && text_equals(buffer_text(&found), buffer_text(&wanted));
    if (found.failed) result = SQLITE_NOMEM;
  }
  buffer_free(&wanted);
  buffer_free(&found);
  return result;
}

vmscope_status format_check_tables(sqlite3 *database, const unsigned char *file, const char *name) {
  sqlite3 *expected = NULL;
  sqlite3_stmt *tables = NULL;
  vmscope_status status = VMSCOPE_OK;
  int result = sqlite3_drop_modules(database, NULL); /* no virtual table can pose as one of ours */
  if (result == SQLITE_OK) result = format_connect(NULL, &expected);
  if (result == SQLITE_OK) result = sqlite3_exec(expected, profile_tables_sql, NULL, NULL, NULL);
  if (result == SQLITE_OK)
    result = sqlite3_prepare_v2(expected, "SELECT name FROM sqlite_schema WHERE type = 'table'", -1,
                                &tables, NULL);
  for (bool same = true; result == SQLITE_OK && same && sqlite3_step(tables) == SQLITE_ROW;) {
    const char *table = (const char *)sqlite3_column_text(tables, 0);
    result = compare_table(expected, database, table, big_endian(file + AT_VERSION, 4), &same);
    if (!same)
      status = error_set(VMSCOPE_BAD_FILE, "%s is damaged: its table \"%s\" is missing or altered",
                         name, table ? table : "");
  }
  int finalized = sqlite3_finalize(tables);
  sqlite3_close(expected);
  if (result == SQLITE_OK) result = finalized;
  return result == SQLITE_OK ? status : format_error(result, name);
}

bool format_lock(int descriptor, short type) {
  struct flock lock = {.l_type = type, .l_start = LOCK_START, .l_len = LOCK_SIZE};
  return fcntl(descriptor, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}
