#include "analysis/profile/tables.h"

#include "analysis/profile/format.h"
#include "analysis/profile/found_sources.h"
#include "analysis/profile/output.h"
#include "protocol/base/error.h"
#include "protocol/base/source_file.h"
#include "protocol/base/source_path.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- An output as a database file, with no journal, no lock and no sync ---- */

struct output_vfs {
  sqlite3_vfs base;
  struct output *output;
  vmscope_status status; /* of the read or write that failed; vmscope_error has the reason */
  char name[32];         /* for sqlite3_open_v2 */
};

struct output_file {
  sqlite3_file base;
  struct output_vfs *vfs;
};

static struct output_vfs *vfs_of(sqlite3_file *file) { return ((struct output_file *)file)->vfs; }

static int file_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset) {
  struct output_vfs *vfs = vfs_of(file);
  if ((uint64_t)(offset + size) > output_size(vfs->output)) {
    memset(bytes, 0, (size_t)size);
    return SQLITE_IOERR_SHORT_READ;
  }
  if (!vfs->status) vfs->status = output_read(vfs->output, bytes, (size_t)size, (uint64_t)offset);
  return vfs->status ? SQLITE_IOERR_READ : SQLITE_OK;
}

static int file_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset) {
  struct output_vfs *vfs = vfs_of(file);
  if (!vfs->status) vfs->status = output_write(vfs->output, bytes, (size_t)size, (uint64_t)offset);
  return vfs->status ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size) {
  *size = (sqlite3_int64)output_size(vfs_of(file)->output);
  return SQLITE_OK;
}

/* Only a rollback or a vacuum makes a database smaller. */
static int file_truncate(sqlite3_file *file, sqlite3_int64 size) {
  (void)file, (void)size;
  return SQLITE_IOERR_TRUNCATE;
}

static int file_nothing(sqlite3_file *file) {
  (void)file;
  return 0;
}

static int file_ignore(sqlite3_file *file, int level) {
  (void)file, (void)level;
  return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *file, int *reserved) {
  (void)file;
  *reserved = 0;
  return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int operation, void *argument) {
  (void)file, (void)operation, (void)argument;
  return SQLITE_NOTFOUND;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                    int *granted) {
  static const sqlite3_io_methods methods = {.iVersion = 1,
                                             .xClose = file_nothing,
                                             .xRead = file_read,
                                             .xWrite = file_write,
                                             .xTruncate = file_truncate,
                                             .xSync = file_ignore,
                                             .xFileSize = file_size,
                                             .xLock = file_ignore,
                                             .xUnlock = file_ignore,
                                             .xCheckReservedLock = file_is_reserved,
                                             .xFileControl = file_control,
                                             .xSectorSize = file_nothing,
                                             .xDeviceCharacteristics = file_nothing};
  (void)name;
  file->pMethods = NULL;
  if (!(flags & SQLITE_OPEN_MAIN_DB)) return SQLITE_CANTOPEN;
  *(struct output_file *)file = (struct output_file){{&methods}, (struct output_vfs *)vfs};
  if (granted) *granted = flags;
  return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync) {
  (void)vfs, (void)name, (void)sync;
  return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *exists) {
  (void)vfs, (void)name, (void)flags;
  *exists = 0;
  return SQLITE_OK;
}

static int vfs_full_path(sqlite3_vfs *vfs, const char *name, int size, char *full) {
  (void)vfs;
  (void)snprintf(full, (size_t)size, "%s", name);
  return SQLITE_OK;
}

/* Returns an SQLite status. Unregister and free `*result`, unless NULL, whatever the outcome. */
static int output_vfs_create(struct output *output, struct output_vfs **result) {
  const sqlite3_vfs *system = sqlite3_vfs_find(NULL);
  struct output_vfs *vfs = *result = system ? malloc(sizeof *vfs) : NULL;
  if (!vfs) return SQLITE_NOMEM;
  *vfs = (struct output_vfs){.base = *system, .output = output};
  (void)snprintf(vfs->name, sizeof vfs->name, "vmscope-%p", (void *)vfs);
  vfs->base.zName = vfs->name;
  vfs->base.szOsFile = sizeof(struct output_file);
  vfs->base.xOpen = vfs_open;
  vfs->base.xDelete = vfs_delete;
  vfs->base.xAccess = vfs_access;
  vfs->base.xFullPathname = vfs_full_path;
  return sqlite3_vfs_register(&vfs->base, 0);
}

/* ---- The tables ---- */

enum { SPARE_ROOM_SIZE = 4 << 20 };

static const char *const statement_texts[STATEMENT_COUNT] = {
#define STATEMENT(name, sql) [name] = (sql),
#include "analysis/profile/statements.def"
#undef STATEMENT
};

struct tally_row {
  struct tally_key key;
  bool changed; /* since the last commit */
  uint64_t samples, weight;
};

struct tables {
  sqlite3 *database;
  struct output *output;  /* NULL in memory */
  struct output_vfs *vfs; /* likewise */
  size_t spare_room_used;
  sqlite3_stmt *statements[STATEMENT_COUNT]; /* each prepared at its first use */
  sqlite3_stmt *unfinished;                  /* the one whose row the caller is reading */
  uint32_t last_rows[ROW_KIND_COUNT];
  struct map rows[ROW_KIND_COUNT];
  struct buffer tallies; /* by number, from 1 */
  struct buffer changed; /* the numbers of the changed ones */
  vmscope_status status;
  char message[1024];
};

static void fail(struct tables *tables, vmscope_status status) {
  if (tables->status != VMSCOPE_OK || status == VMSCOPE_OK) return;
  tables->status = status;
  (void)snprintf(tables->message, sizeof tables->message, "%s", vmscope_error());
}

static bool check(struct tables *tables, int result) {
  if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW) return true;
  if (tables->vfs && tables->vfs->status != VMSCOPE_OK)
    fail(tables, tables->vfs->status);
  else if (tables_check_memory(tables, result != SQLITE_NOMEM))
    fail(tables, error_set(VMSCOPE_SYSTEM, "cannot write the profile: %s", sqlite3_errstr(result)));
  return false;
}

bool tables_are_unwritable(const struct tables *tables) {
  return tables->status != VMSCOPE_OK && tables->status != VMSCOPE_NO_MEMORY;
}

void tables_fail_for_memory(struct tables *tables) { fail(tables, error_no_memory()); }

void *tables_copy(struct tables *tables, const void *bytes, size_t size) {
  void *copy = malloc(size);
  return tables_check_memory(tables, copy != NULL) ? memcpy(copy, bytes, size) : NULL;
}

void *tables_new_entry(struct tables *tables, struct map *map, uint64_t key, size_t size) {
  void *entry = calloc(1, size);
  if (tables_check_memory(tables, entry && map_put_pointer(map, key, entry))) return entry;
  free(entry);
  return NULL;
}

vmscope_status tables_status(const struct tables *tables) {
  return tables->status ? error_set(tables->status, "%s", tables->message) : VMSCOPE_OK;
}

vmscope_status tables_create(const char *path, bool overwrite, struct tables **result) {
  struct tables *tables = calloc(1, sizeof *tables);
  if (!tables) return error_no_memory();
  enum output_kind kind = overwrite ? OUTPUT_FORCED_RECORDING : OUTPUT_RECORDING;
  if (path) fail(tables, output_create(path, kind, &tables->output));
  if (tables->output) check(tables, output_vfs_create(tables->output, &tables->vfs));
  if (tables->status == VMSCOPE_OK &&
      check(tables, format_connect(tables->vfs ? tables->vfs->name : NULL, &tables->database)))
    check(tables, format_create(tables->database));
  vmscope_status status = tables_status(tables);
  if (status == VMSCOPE_OK)
    *result = tables;
  else
    tables_destroy(tables);
  return status;
}

struct tables *tables_create_failed(vmscope_status status) {
  struct tables *tables = calloc(1, sizeof *tables);
  if (tables) fail(tables, status);
  return tables;
}

sqlite3 *tables_take_database(struct tables *tables) {
  sqlite3 *database = tables->database;
  for (size_t i = 0; i < STATEMENT_COUNT; i++) {
    sqlite3_finalize(tables->statements[i]);
    tables->statements[i] = NULL;
  }
  tables->database = NULL;
  return database;
}

void tables_destroy(struct tables *tables) {
  if (!tables) return;
  sqlite3_close(tables_take_database(tables));
  if (tables->vfs) sqlite3_vfs_unregister(&tables->vfs->base);
  free(tables->vfs);
  output_destroy(tables->output);
  for (size_t i = 0; i < ROW_KIND_COUNT; i++) map_free(&tables->rows[i]);
  buffer_free(&tables->tallies);
  buffer_free(&tables->changed);
  free(tables);
}

void tables_replace(struct tables *tables, struct tables *next) {
  struct tables finished = *tables;
  *tables = *next;
  *next = finished;
  tables_destroy(next);
}

bool tables_are_in_memory(const struct tables *tables) {
  return tables->database && !tables->output;
}

/* A profile in memory is no larger than the stream that it is built from, so it needs no limit. */
bool tables_take_spare_room(struct tables *tables, size_t size) {
  if (!tables_are_in_memory(tables) && tables->spare_room_used >= SPARE_ROOM_SIZE) return false;
  tables->spare_room_used += size;
  return true;
}

static int bind(sqlite3_stmt *statement, int index, const struct sql_value *value) {
  struct text bytes = value->bytes;
  switch (value->type) {
  case SQLITE_INTEGER: return sqlite3_bind_int64(statement, index, (int64_t)value->integer);
  case SQLITE_TEXT:
    return sqlite3_bind_text(statement, index, bytes.size ? bytes.data : "", (int)bytes.size,
                             SQLITE_STATIC);
  case SQLITE_BLOB:
    return sqlite3_bind_blob(statement, index, bytes.data, (int)bytes.size, SQLITE_STATIC);
  default: return sqlite3_bind_null(statement, index);
  }
}

static sqlite3_stmt *execute(struct tables *tables, enum statement which,
                             const struct sql_value *values, size_t count) {
  sqlite3_stmt **statement = &tables->statements[which];
  if (tables->status != VMSCOPE_OK) return NULL;
  sqlite3_reset(tables->unfinished);
  tables->unfinished = NULL;
  int result = *statement ? SQLITE_OK
                          : sqlite3_prepare_v2(tables->database, statement_texts[which], -1,
                                               statement, NULL);
  for (size_t i = 0; result == SQLITE_OK && i < count; i++)
    result = bind(*statement, (int)i + 1, &values[i]);
  if (result == SQLITE_OK) result = sqlite3_step(*statement);
  if (result == SQLITE_ROW) return tables->unfinished = *statement;
  check(tables, result);
  sqlite3_reset(*statement);
  return NULL;
}

sqlite3_stmt *tables_run(struct tables *tables, enum statement statement,
                         const struct sql_value *values, size_t count) {
  if (tables->status != VMSCOPE_OK) return NULL;
  if (sqlite3_get_autocommit(tables->database)) execute(tables, BEGIN_TRANSACTION, NULL, 0);
  return execute(tables, statement, values, count);
}

void tables_find_sources(struct tables *tables, struct text folders) {
  if (tables->status != VMSCOPE_OK || !folders.size) return;
  if (sqlite3_get_autocommit(tables->database)) execute(tables, BEGIN_TRANSACTION, NULL, 0);
  sqlite3_reset(tables->unfinished);
  check(tables, sources_find(tables->database, folders));
}

static struct tally_row *tally_at(const struct tables *tables, uint64_t number) {
  bool exists = number >= 1 && number <= tables->tallies.size / sizeof(struct tally_row);
  return exists ? (struct tally_row *)tables->tallies.data + (number - 1) : NULL;
}

static void write_tallies(struct tables *tables) {
  for (EACH_ITEM(uint64_t, number, tables->changed)) {
    struct tally_row *tally = tally_at(tables, *number);
    const struct tally_key *key = &tally->key;
    tally->changed = false;
    if (tally->samples == 0)
      TABLES_RUN(tables, DELETE_TALLY, sql_integer(*number));
    else
      TABLES_RUN(tables, PUT_TALLY, sql_integer(*number), sql_integer(key->stack),
                 sql_integer(key->thread), sql_known(key->labels), sql_integer(key->category),
                 sql_integer(tally->samples), sql_integer(tally->weight),
                 key->is_in_code ? sql_integer(key->landed) : SQL_NULL,
                 sql_integer(key->is_uncertain));
  }
  tables->changed.size = 0;
}

vmscope_status tables_commit(struct tables *tables) {
  write_tallies(tables);
  if (tables->status == VMSCOPE_OK && !sqlite3_get_autocommit(tables->database))
    execute(tables, COMMIT_TRANSACTION, NULL, 0);
  if (tables->status == VMSCOPE_OK && tables->output) fail(tables, output_publish(tables->output));
  return tables_status(tables);
}

uint32_t tables_new_row(struct tables *tables, enum row_kind kind) {
  return ++tables->last_rows[kind];
}

uint32_t tables_find_row(const struct tables *tables, enum row_kind kind, uint64_t key) {
  return (uint32_t)map_get(&tables->rows[kind], key);
}

uint32_t tables_row(struct tables *tables, enum row_kind kind, uint64_t key, bool *fresh) {
  uint32_t row = tables_find_row(tables, kind, key);
  *fresh = row == 0;
  if (row) return row;
  row = tables_new_row(tables, kind);
  tables_check_memory(tables, map_put(&tables->rows[kind], key, row));
  return row;
}

uint32_t tables_source(struct tables *tables, struct text content) {
  bool fresh;
  uint32_t row = tables_row(tables, ROW_SOURCE, source_id(content), &fresh);
  if (fresh) TABLES_RUN(tables, PUT_SOURCE, sql_integer(row), sql_blob(content.data, content.size));
  return row;
}

void tables_real_path(struct tables *tables, uint64_t source, struct text file, struct text path) {
  struct buffer key = {0};
  buffer_format(&key, REAL_PATH_KEY, source, (int)file.size, file.data);
  if (tables_check_memory(tables, !key.failed))
    TABLES_RUN(tables, PUT_PROPERTY, sql_integer(0), sql_text(buffer_text(&key)), sql_text(path));
  buffer_free(&key);
}

void tables_add_frame(struct tables *tables, struct frame_row frame, struct buffer *rows) {
  _Static_assert(sizeof frame == 32, "padding would spoil the hash");
  bool fresh;
  uint32_t row = tables_row(tables, ROW_FRAME, hash_bytes(0, &frame, sizeof frame), &fresh);
  tables_append(tables, rows, &row, sizeof row);
  if (fresh) tables_put_frame(tables, row, frame);
}

void tables_put_frame(struct tables *tables, uint32_t row, struct frame_row frame) {
  bool has_offset = frame.code || (!frame.function && !frame.cut);
  uint32_t last_line = frame.line && frame.last_line > frame.line ? frame.last_line : frame.line;
  TABLES_RUN(tables, PUT_FRAME, sql_integer(row), sql_known(frame.code),
             has_offset ? sql_integer(frame.offset) : SQL_NULL, sql_known(frame.function),
             sql_known(frame.line), sql_known(last_line), sql_integer(frame.inlined),
             sql_integer(frame.machinery), sql_known(frame.cut));
}

uint32_t tables_stack(struct tables *tables, uint32_t caller, uint32_t frame) {
  bool fresh;
  uint32_t row = tables_row(tables, ROW_STACK, (uint64_t)caller << 32 | frame, &fresh);
  if (fresh) TABLES_RUN(tables, PUT_STACK, sql_integer(row), sql_known(caller), sql_integer(frame));
  return row;
}

uint32_t tables_tally(struct tables *tables, struct tally_key key) {
  _Static_assert(sizeof key == 24, "padding would spoil the hash");
  bool fresh;
  uint32_t row = tables_row(tables, ROW_TALLY, hash_bytes(0, &key, sizeof key), &fresh);
  struct tally_row tally = {.key = key};
  if (fresh) tables_append(tables, &tables->tallies, &tally, sizeof tally);
  return row;
}

void tables_count(struct tables *tables, uint64_t number, int samples, uint64_t weight) {
  struct tally_row *tally = tally_at(tables, number);
  if (!tally) return;
  tally->samples += (uint64_t)(int64_t)samples;
  tally->weight += (uint64_t)(int64_t)samples * weight;
  if (tally->changed) return;
  tally->changed = true;
  tables_append(tables, &tables->changed, &number, sizeof number);
}

void tables_amend_tally(struct tables *tables, uint32_t number, struct tally_key key) {
  struct tally_row *tally = tally_at(tables, number);
  if (!tally) return;
  key.thread = tally->key.thread;
  key.labels = tally->key.labels;
  if (!key.category) key.category = tally->key.category;
  tally->key = key;
  tables_count(tables, number, 0, 0);
}
