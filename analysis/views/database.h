/* Reading a profile's database. A failure goes to the model, and looks like the end of the rows. */
#ifndef ANALYSIS_VIEWS_DATABASE_H
#define ANALYSIS_VIEWS_DATABASE_H

#include "analysis/views/model.h"

enum { READING_MAX_COLUMNS = 24 };

/* One query's rows:
 *
 *   struct reading reading = READING(model, "SELECT a, b FROM t WHERE c = ?1", c);
 *   while (reading_next(&reading)) use(cell_count(reading.cells[0]), ...);
 *
 * Whoever stops before the end calls reading_end. */
struct reading {
  struct model *model;
  sqlite3_stmt *statement;
  sqlite3_value *cells[READING_MAX_COLUMNS]; /* valid until the next call */
};

/* Binds as many of `parameters` as the query has. */
struct reading reading_begin(struct model *model, const char *sql, const int64_t *parameters);
#define READING(model, sql, ...) reading_begin(model, sql, (const int64_t[]){__VA_ARGS__})
bool reading_next(struct reading *reading);
void reading_end(struct reading *reading);

/* Reads a whole table about three times as fast: `sql` is "SELECT scan(a, b) FROM t", and `visit`
 * is called from inside SQLite's own loop. */
typedef void scan_visitor(void *context, sqlite3_value **cells);
bool model_scan(struct model *model, const char *sql, scan_visitor *visit, void *context);

/* A cell of any type, as what it should have been. NULL and nonsense give 0. */
static inline uint64_t cell_count(sqlite3_value *cell) {
  int64_t value = sqlite3_value_int64(cell);
  return value < 0 ? 0 : (uint64_t)value;
}

static inline uint32_t as_line(uint64_t number) {
  return number > INT32_MAX ? 0 : (uint32_t)number;
}
static inline uint32_t cell_line(sqlite3_value *cell) { return as_line(cell_count(cell)); }

static inline uint32_t cell_index(sqlite3_value *cell, const struct ids *ids) {
  return ids_find(ids, sqlite3_value_int64(cell));
}

/* A blob or text, valid for as long as the cell. */
struct text cell_bytes(sqlite3_value *cell);

/* A copy in `pool`; NULL if the cell is NULL or empty. */
const char *cell_string(sqlite3_value *cell, struct pool *pool);

#endif
