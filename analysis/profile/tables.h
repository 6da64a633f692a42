/* Writing the tables of one profile, in a file or in memory. Not thread-safe.
 *
 * Order: tables_create; statements and tables_commit, as often as wanted; tables_destroy. Nothing
 * reaches the path before a commit.
 *
 * The first failure is remembered and makes every later call do nothing, so a writer checks once,
 * with tables_status. Row numbers stay usable as numbers after a failure, but may be 0. */
#pragma once

#include "protocol/base/containers.h"
#include "protocol/vmscope.h"

#include <sqlite3.h>

struct tables;

enum statement {
#define STATEMENT(name, sql) name,
#include "analysis/profile/statements.def"
#undef STATEMENT
  STATEMENT_COUNT
};

enum row_kind {
  ROW_PROCESS,
  ROW_THREAD,
  ROW_LIBRARY,
  ROW_MAPPING,
  ROW_SOURCE,
  ROW_FUNCTION,
  ROW_CODE,
  ROW_LABELS,
  ROW_FRAME,
  ROW_STACK,
  ROW_TALLY,
  ROW_BATCH,
  ROW_KIND_COUNT
};

struct sql_value {
  int type; /* SQLITE_NULL, SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB */
  uint64_t integer;
  struct text bytes;
};

#define SQL_NULL ((struct sql_value){.type = SQLITE_NULL})

static inline struct sql_value sql_integer(uint64_t integer) {
  return (struct sql_value){.type = SQLITE_INTEGER, .integer = integer};
}

static inline struct sql_value sql_text(struct text text) {
  return (struct sql_value){.type = SQLITE_TEXT, .bytes = text};
}

static inline struct sql_value sql_blob(const void *bytes, size_t size) {
  return (struct sql_value){.type = SQLITE_BLOB, .bytes = {size ? bytes : "", size}};
}

/* For columns in which 0, an empty text or an end that has not come yet is NULL. */
static inline struct sql_value sql_known(uint64_t integer) {
  return integer ? sql_integer(integer) : SQL_NULL;
}

static inline struct sql_value sql_known_text(struct text text) {
  return text.size ? sql_text(text) : SQL_NULL;
}

static inline struct sql_value sql_end(uint64_t time) {
  return time == UINT64_MAX ? SQL_NULL : sql_integer(time);
}

/* A row of `frame`, with 0 for NULL. */
struct frame_row {
  uint64_t offset;
  uint32_t code, function, line, last_line;
  uint16_t inlined, machinery;
  uint32_t cut;
};

/* What the samples of a row of `tally` have in common, with 0 for NULL. */
struct tally_key {
  uint64_t landed;
  uint32_t stack, thread, labels;
  uint16_t category;
  bool is_in_code; /* else `landed` is NULL */
  bool is_uncertain;
};

/* `path` is NULL for a profile in memory; else see builder_create. */
vmscope_status tables_create(const char *path, bool overwrite, struct tables **result);

/* Tables without a file, which have failed with `status` and the current error; or NULL. */
struct tables *tables_create_failed(vmscope_status status);
void tables_destroy(struct tables *tables);

/* Closes the file of `tables` and gives them that of `next`, which is freed. */
void tables_replace(struct tables *tables, struct tables *next);

bool tables_are_in_memory(const struct tables *tables);

/* Whether `size` more bytes may be spent on code that no sample needs. If so, they are counted. */
bool tables_take_spare_room(struct tables *tables, size_t size);

/* As sources_find. No source or function may be written to this file afterwards. */
void tables_find_sources(struct tables *tables, struct text folders);

/* Puts all that was written at the path. Does nothing if nothing was. */
vmscope_status tables_commit(struct tables *tables);

/* Hands over the committed database of a profile in memory. Only tables_destroy may follow. */
sqlite3 *tables_take_database(struct tables *tables);

/* The first failure, with its message set again. */
vmscope_status tables_status(const struct tables *tables);

/* Whether they have failed for another reason than memory. */
bool tables_are_unwritable(const struct tables *tables);

void tables_fail_for_memory(struct tables *tables);

/* Returns `enough`, and fails for lack of memory if that is false. */
static inline bool tables_check_memory(struct tables *tables, bool enough) {
  if (!enough) tables_fail_for_memory(tables);
  return enough;
}

/* These allocate for the caller. When memory runs out the tables fail, and they give false or NULL.
 * An entry is `size` zeroed bytes, to be freed, that become the value of `key` in `map`. */
static inline bool tables_append(struct tables *tables, struct buffer *buffer, const void *bytes,
                                 size_t size) {
  buffer_add(buffer, bytes, size);
  return tables_check_memory(tables, !buffer->failed);
}
void *tables_copy(struct tables *tables, const void *bytes, size_t size);
void *tables_new_entry(struct tables *tables, struct map *map, uint64_t key, size_t size);

/* Returns the statement if it gave a row, which is valid until the next statement is run. */
sqlite3_stmt *tables_run(struct tables *tables, enum statement statement,
                         const struct sql_value *values, size_t count);
#define TABLES_RUN(tables, statement, ...)                                                         \
  tables_run(tables, statement, (const struct sql_value[]){__VA_ARGS__},                           \
             sizeof((const struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value))

/* Numbers for rows that the caller writes. tables_find_row gives 0 for a key that has none yet;
 * tables_row then gives it a new one, and sets `fresh`. */
uint32_t tables_new_row(struct tables *tables, enum row_kind kind);
uint32_t tables_find_row(const struct tables *tables, enum row_kind kind, uint64_t key);
uint32_t tables_row(struct tables *tables, enum row_kind kind, uint64_t key, bool *fresh);

/* These write the row unless there is an equal one, and return its number. */
uint32_t tables_source(struct tables *tables, struct text content);
uint32_t tables_stack(struct tables *tables, uint32_t caller, uint32_t frame);
uint32_t tables_tally(struct tables *tables, struct tally_key key);

/* The same for a frame, but appends its number to `rows`, an array of uint32_t. */
void tables_add_frame(struct tables *tables, struct frame_row frame, struct buffer *rows);

/* Writes a frame whose number is from tables_new_row, in place of what that was. */
void tables_put_frame(struct tables *tables, uint32_t row, struct frame_row frame);

/* Writes the property that REAL_PATH_KEY describes. `source` is a source_id. */
void tables_real_path(struct tables *tables, uint64_t source, struct text file, struct text path);

/* Adds to a tally's totals, or takes from them. They are written at the commit. */
void tables_count(struct tables *tables, uint64_t number, int samples, uint64_t weight);

/* Moves a tally to the place in `key`, and to its category unless that is 0. tables_tally still
 * finds it by the key that it was made with. */
void tables_amend_tally(struct tables *tables, uint32_t number, struct tally_key key);
