#include "analysis/views/database.h"

struct model_scan {
  scan_visitor *visit;
  void *context;
};

static void fail(struct model *model) {
  sqlite3 *database = model->profile->database;
  if (sqlite3_errcode(database) == SQLITE_NOMEM)
    model_fail(model, VMSCOPE_NO_MEMORY, "out of memory");
  else
    model_damaged(model, sqlite3_errmsg(database));
}

struct table_reading reading_begin(struct model *model, const char *sql,
                                   const int64_t *parameters) {
  struct table_reading reading = {.model = model};
  if (!model_ok(model)) return reading;
  if (sqlite3_prepare_v2(model->profile->database, sql, -1, &reading.statement, NULL) != SQLITE_OK)
    fail(model);
  for (int i = 0; parameters && i < sqlite3_bind_parameter_count(reading.statement); i++)
    sqlite3_bind_int64(reading.statement, i + 1, parameters[i]);
  return reading;
}

bool reading_next(struct table_reading *reading) {
  if (!reading->statement) return false;
  int outcome = reading->model->status ? SQLITE_DONE : sqlite3_step(reading->statement);
  if (outcome != SQLITE_ROW) {
    if (outcome != SQLITE_DONE) fail(reading->model);
    reading_end(reading);
    return false;
  }
  /* Only one thread is ever inside a profile, so SQLite's "unprotected" values are safe to read. */
  for (int i = sqlite3_column_count(reading->statement); i-- > 0;)
    reading->fields[i] = sqlite3_column_value(reading->statement, i);
  return true;
}

void reading_end(struct table_reading *reading) {
  sqlite3_finalize(reading->statement);
  reading->statement = NULL;
}

static void scan_row(sqlite3_context *call, int count, sqlite3_value **fields) {
  (void)count;
  const struct model_scan *scan = ((struct model *)sqlite3_user_data(call))->scan;
  scan->visit(scan->context, fields);
}

static void scan_end(sqlite3_context *call) { (void)call; }

bool model_scan(struct model *model, const char *sql, scan_visitor *visit, void *context) {
  if (sqlite3_create_function(model->profile->database, "scan", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                              model, NULL, scan_row, scan_end) != SQLITE_OK)
    fail(model);
  struct model_scan scan = {visit, context};
  model->scan = &scan;
  struct table_reading reading = reading_begin(model, sql, NULL);
  reading_next(&reading);
  reading_end(&reading);
  model->scan = NULL;
  return model_ok(model);
}

struct text field_bytes(sqlite3_value *field) {
  const char *data = sqlite3_value_blob(field);
  return data ? (struct text){data, (size_t)sqlite3_value_bytes(field)} : text_of(NULL);
}

const char *field_string(sqlite3_value *field, struct pool *pool) {
  struct text text = field_bytes(field);
  return text.size ? pool_string(pool, text) : NULL;
}
