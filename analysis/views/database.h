/* Reading a profile's database. A failure goes to the model, and looks like the end of the rows. */
#pragma once

#include "analysis/views/model.h"

enum { READING_MAX_COLUMNS = 24 };

/* One query's rows:
 *
 *   struct table_reading reading = READING(model, "SELECT a, b FROM t WHERE c = ?1", c);
 *   while (reading_next(&reading)) use(field_number(reading.fields[0]), ...);
 *
 * Whoever stops before the end calls reading_end. */
struct table_reading {
  struct model *model;
  sqlite3_stmt *statement;
  sqlite3_value *fields[READING_MAX_COLUMNS]; /* valid until the next call */
};

/* Binds as many of `parameters` as the query has. */
struct table_reading reading_begin(struct model *model, const char *sql, const int64_t *parameters);
#define READING(model, sql, ...) reading_begin(model, sql, (const int64_t[]){__VA_ARGS__})
bool reading_next(struct table_reading *reading);
void reading_end(struct table_reading *reading);

/* Reads a whole table about three times as fast: `sql` is "SELECT scan(a, b) FROM t", and `visit`
 * is called from inside SQLite's own loop. */
typedef void scan_visitor(void *context, sqlite3_value **fields);
bool model_scan(struct model *model, const char *sql, scan_visitor *visit, void *context);

/* A field of any type, as what it should have been. NULL and nonsense give 0. */
static inline uint64_t field_number(sqlite3_value *field) {
  int64_t value = sqlite3_value_int64(field);
  return value < 0 ? 0 : (uint64_t)value;
}

static inline uint32_t as_line(uint64_t number) {
  return number > INT32_MAX ? 0 : (uint32_t)number;
}
static inline uint32_t field_line(sqlite3_value *field) { return as_line(field_number(field)); }

static inline uint32_t field_index(sqlite3_value *field, const struct ids *ids) {
  return ids_find(ids, sqlite3_value_int64(field));
}

/* A blob or text, valid for as long as the field. */
struct text field_bytes(sqlite3_value *field);

/* A copy in `pool`; NULL if the field is NULL or empty. */
const char *field_string(sqlite3_value *field, struct pool *pool);

/* ---- The blobs of the table `span`. These need model_load_names ---- */

/* The next of `positions`. False at the end, and where the blob is cut short. */
static inline bool span_next_position(const struct model *model, struct cursor *cursor,
                                      struct source_range *place) {
  if (!cursor->left) return false;
  place->function = ids_find(&model->function_ids, (int64_t)cursor_varint(cursor));
  place->line = as_line(cursor_varint(cursor));
  place->last_line = as_line(cursor_varint(cursor));
  if (place->last_line < place->line || !place->line) place->last_line = place->line;
  return !cursor->failed;
}

/* Likewise the next of `steps`. */
static inline bool span_next_step(const struct model *model, struct cursor *cursor,
                                  struct source_range *place, struct text *bytecode) {
  if (!cursor->left) return false;
  place->function = ids_find(&model->function_ids, (int64_t)cursor_varint(cursor));
  place->line = place->last_line = as_line(cursor_varint(cursor));
  *bytecode = cursor_take(cursor, cursor_varint(cursor));
  return !cursor->failed;
}

static inline struct cursor cursor_of(struct text text) {
  return cursor_over(text.data, text.size);
}
